"""A detector or segmenter with its test set, read without labels."""

from typing import Any

from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DATASETS

from ..checkpoints.loader import load_weights
from ..errors import ConfigError
from ..integrations.toolbox import Toolbox
from ..integrations.vision import without_label_loading
from .submission import Leaderboard, Request


class VisionLeaderboard(Leaderboard):
    def __init__(self, toolbox: Toolbox, request: Request) -> None:
        super().__init__(toolbox, request)
        cfg = toolbox.cfg
        if request.split == "val":
            cfg.test_dataloader = cfg.get("val_dataloader") or cfg.get("test_dataloader")
        if len(toolbox.datasets("test")) != 1:
            raise ConfigError("A submission needs exactly one dataset in the config's test_dataloader.")
        dataset = toolbox.datasets("test")[0]
        if request.split == "test" and toolbox.datasets("val") == [dataset]:  # Otherwise the user has named one.
            self.use_official_test_set(dataset)
        self.forget_labels(dataset)
        toolbox.prepare(("test",))
        if request.tta:
            toolbox.enable_tta()
        dataset.update(pipeline=without_label_loading(dataset["pipeline"]), test_mode=True)
        self.model = toolbox.build_model().to(get_device())
        load_weights(self.model, request.checkpoint)
        self.inputs = DATASETS.build(dataset)
        self.workers = cfg.test_dataloader.get("num_workers", 0)
        self.samples = [self.describe(self.inputs.get_data_info(index)) for index in range(len(self.inputs))]

    def use_official_test_set(self, dataset: dict[str, Any]) -> None:
        raise NotImplementedError

    def forget_labels(self, dataset: dict[str, Any]) -> None:
        pass

    def describe(self, info: dict[str, Any]) -> Any:
        """What the validator needs to know about one input."""
        raise NotImplementedError

    def prediction(self, sample: Any) -> Any:
        return self.model.test_step(pseudo_collate([sample]))[0]
