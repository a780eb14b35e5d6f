"""What the commands need to know about a toolbox. Each integration's toolbox.py overrides what differs."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from copy import deepcopy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope

from ..errors import ConfigError, MissingFileError, MissingPackageError

EXTRAS = {"mmdet": "det", "mmseg": "seg", "mmagic": "magic", "mmpretrain": "pretrain"}  # Also our folders' names.
SPLITS = ("train", "val", "test")

# (input picture, output path without a suffix) -> None. Raises DataError for a picture that it cannot read.
Predictor = Callable[[Path, Path], None]


class Toolbox:
    """Edits one config in place."""

    network_key: ClassVar[str] = "backbone"  # The entry of `model` that --pretrained starts.
    usual_size: ClassVar[tuple[int, int]] = (224, 224)  # For `mpvit info`.

    def __init__(self, cfg: Config) -> None:
        self.cfg = cfg

    def datasets(self, split: str) -> list[dict[str, Any]]:
        """A split's dataset configs, out of their wrappers."""
        return [node for node in nested(self.cfg.get(f"{split}_dataloader")) if "pipeline" in node and _is_leaf(node)]

    def metrics(self, split: str) -> list[dict[str, Any]]:
        return [node for node in nested(self.cfg.get(f"{split}_evaluator")) if "type" in node]

    def move_data(self, root: str) -> None:
        """--data-root: points every split and evaluator at `root`."""
        for split in SPLITS:
            for dataset in self.datasets(split):
                old_root = Path(dataset.get("data_root") or "")
                for metric in self.metrics(split):
                    if metric.get("ann_file") and Path(metric["ann_file"]).is_relative_to(old_root):
                        metric["ann_file"] = os.path.join(root, Path(metric["ann_file"]).relative_to(old_root))
                dataset["data_root"] = root

    def use_own_data(self, split: str, paths: list[str]) -> None:
        """--train-data and --val-data: has a split read a folder of pictures and, if given, their labels."""
        raise ConfigError(f"--{split}-data is not available for {self.cfg.default_scope}: use --data-root.")

    def own_classes(self, split: str) -> list[str] | None:
        """The class names that the data given to `use_own_data` has."""
        return None

    def classes(self) -> list[str]:
        return []

    def set_classes(self, classes: list[str]) -> None:
        """Names the classes in every dataset, and sizes the heads to match."""

    def adopt(self, dataset_meta: dict[str, Any]) -> None:
        """Takes over what a checkpoint knows about the data that it was trained on."""
        if dataset_meta.get("classes"):
            self.set_classes(list(dataset_meta["classes"]))

    def set_pretrained(self, source: str | None) -> None:
        """--pretrained: the weights that the network starts from."""
        if network := self.cfg.model.get(self.network_key):
            if source or "init_cfg" in network:
                network["init_cfg"] = source and {"type": "Pretrained", "checkpoint": source}
        elif source:
            raise ConfigError(f"--pretrained needs model.{self.network_key} in the config. Set load_from instead.")
        if self.cfg.model.get("pretrained"):
            self.cfg.model["pretrained"] = None

    def prepare(self, splits: tuple[str, ...]) -> None:
        """Last edits before the Runner is built, and quick checks of the splits that it will read."""
        for split in splits:
            for dataset in self.datasets(split):
                for path in self.dataset_paths(dataset):
                    if "://" not in path and not os.path.exists(path):
                        raise MissingFileError(
                            f"The {split} data is missing: '{path}' does not exist. "
                            "Pass --data-root with the dataset's folder, or put the dataset there."
                        )

    def dataset_paths(self, dataset: dict[str, Any]) -> list[str]:
        prefixes = dataset.get("data_prefix") or {}
        parts = ["", dataset.get("ann_file"), *([prefixes] if isinstance(prefixes, str) else prefixes.values())]
        paths = [os.path.join(dataset.get("data_root") or "", part) for part in parts if isinstance(part, str)]
        return [path for path in paths if path]

    def check_data(self, split: str) -> str:
        """`mpvit check-data`: reads a prepared split's every file, and returns a summary."""
        raise ConfigError(f"check-data does not know {self.cfg.default_scope}'s datasets.")

    def enable_tta(self) -> None:
        """--tta: wraps the model and swaps the test pipeline."""
        if "tta_model" not in self.cfg or "tta_pipeline" not in self.cfg:
            raise ConfigError("--tta needs `tta_model` and `tta_pipeline` in the config, and this one lacks them.")
        self.cfg.model = {**self.cfg.tta_model, "module": self.cfg.model}
        for dataset in self.datasets("test"):
            dataset["pipeline"] = self.cfg.tta_pipeline

    def show_results(self, folder: str) -> None:
        """--show-dir: has the test loop save a picture of each prediction in `folder`."""
        raise ConfigError(f"--show-dir is not available for {self.cfg.default_scope}.")

    def build_model(self) -> Any:
        """The config's model, outside a Runner, in evaluation mode and without weights."""
        init_default_scope(self.cfg.get("default_scope") or "mmengine")
        model = deepcopy(self.cfg.model)
        if self.cfg.get("data_preprocessor"):
            model.setdefault("data_preprocessor", self.cfg.data_preprocessor)
        return revert_sync_batchnorm(MODELS.build(model)).eval()

    def predictor(self, checkpoint: str, options: Namespace) -> Predictor:
        """`mpvit predict`: loads the model, and returns what writes one picture's results."""
        raise ConfigError(f"predict is not available for {self.cfg.default_scope}.")


def toolbox_for(cfg: Config) -> Toolbox:
    scope = cfg.get("default_scope")
    if scope not in EXTRAS:
        return Toolbox(cfg)
    require(scope)
    return import_module(f"{__package__}.{EXTRAS[scope]}.toolbox").TOOLBOX(cfg)


def require(scope: str) -> None:
    if find_spec(scope) is None:
        raise MissingPackageError(f"This config needs {scope}. In the checkout, run: pip install '.[{EXTRAS[scope]}]'")


def nested(node: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a piece of config, outermost first."""
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list | tuple):
        for child in node.values() if isinstance(node, dict) else node:
            yield from nested(child)


def _is_leaf(dataset: dict[str, Any]) -> bool:
    return "dataset" not in dataset and "datasets" not in dataset
