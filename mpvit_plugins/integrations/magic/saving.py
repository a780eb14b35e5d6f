"""--show-dir."""

from collections import Counter
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook

from ...errors import ConfigError, DataError
from ...pictures import Picture, write_png


class SaveRestoredHook(Hook):
    """Writes each test result as FOLDER/SET/NAME.png, which `mpvit score` reads."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        dataset = runner.test_loop.dataloader.dataset
        folder = self.folder / dataset.metainfo.get("dataset_type", "")
        pairs = getattr(dataset, "pairs", None) or [[Path(sample.gt_path)] for sample in outputs]
        if batch_idx == 0:
            if folder.resolve() in {path.parent.resolve() for pair in pairs for path in pair if path}:
                raise ConfigError(f"--show-dir would write among the originals in '{folder}'. Name another folder.")
            if repeated := [stem for stem, count in Counter(pair[0].stem for pair in pairs).items() if count > 1]:
                raise DataError(f"Two test pictures are named '{repeated[0]}', and would share a result. Rename one.")
        for sample in outputs:
            pixels = sample.output.pred_img.flip(0).permute(1, 2, 0).round().byte().numpy()
            write_png(folder / f"{Path(sample.gt_path).stem}.png", Picture(pixels))
