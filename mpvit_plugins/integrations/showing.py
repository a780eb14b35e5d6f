"""Pictures of predictions, drawn by the toolbox's own visualizer."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import mmcv
from mmengine.dist import utils as dist_utils
from mmengine.hooks import Hook

from ..errors import ConfigError
from .toolbox import toolbox_for


class ShowResultsHook(Hook):
    """--show-dir. Every rank draws its own share, where upstream's hooks draw only that of rank 0."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def before_test(self, runner: Any) -> None:
        dataset = runner.test_dataloader.dataset
        paths = [os.path.abspath(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))]
        self.root = os.path.commonpath([os.path.dirname(path) for path in paths])
        if Path(self.folder).resolve().is_relative_to(Path(self.root).resolve()):
            raise ConfigError(f"--show-dir '{self.folder}' is among the test pictures. Name another folder.")
        self.toolbox = toolbox_for(runner.cfg)
        with _as_main_process():
            runner.visualizer.dataset_meta = dataset.metainfo

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        predictions: Sequence[Any] = outputs
        for prediction in predictions:
            file = Path(self.folder, os.path.relpath(prediction.img_path, self.root))
            draw_prediction(self.toolbox, runner.visualizer, prediction.cpu(), file)


def draw_prediction(toolbox: Any, visualizer: Any, prediction: Any, file: Path) -> None:
    picture = mmcv.imread(prediction.img_path, channel_order="rgb")
    if picture.shape[:2] != tuple(prediction.ori_shape):
        picture = mmcv.imread(prediction.img_path, "color_ignore_orientation", "rgb")
    file.parent.mkdir(parents=True, exist_ok=True)
    with _as_main_process(), matplotlib.rc_context({"text.parse_math": False}):  # A name may have a "$".
        toolbox.draw(visualizer, picture, prediction, str(file))


@contextmanager
def _as_main_process() -> Iterator[None]:
    """The visualizers' methods do nothing on other ranks."""
    is_main_process = dist_utils.is_main_process
    dist_utils.is_main_process = lambda group=None: True
    try:
        yield
    finally:
        dist_utils.is_main_process = is_main_process
