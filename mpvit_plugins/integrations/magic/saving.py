"""--show-dir."""

from pathlib import Path
from typing import Any

from mmengine.hooks import Hook

from ...errors import ConfigError
from ...pictures import Picture, write_png


class SaveRestoredHook(Hook):
    """Writes each test result as FOLDER/SET/NAME.png, which `mpvit score` reads."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        name = runner.test_loop.dataloader.dataset.metainfo.get("dataset_type", "")
        for sample in outputs:
            path, original = self.folder / name / f"{Path(sample.gt_path).stem}.png", Path(sample.gt_path)
            if path.resolve().parent == original.resolve().parent:
                raise ConfigError(
                    f"--show-dir would write among the originals in '{path.parent}'. Name another folder."
                )
            write_png(path, Picture(sample.output.pred_img.flip(0).permute(1, 2, 0).round().byte().numpy()))
