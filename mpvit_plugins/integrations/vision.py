"""What detection, segmentation and classification share: models with classes, whose predictions can be drawn."""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from colorsys import hsv_to_rgb
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DATASETS, VISUALIZERS, init_default_scope

from ..atomic import replacing
from ..checkpoints.loader import load_weights
from ..errors import ConfigError
from ..image_files import picture_size
from .checks import check_each, guard_loading
from .toolbox import SPLITS, Predictor, Toolbox, nested


class VisionToolbox(Toolbox):
    checked_types: ClassVar[dict[str, str]]  # Upstream's dataset type -> our subclass, which checks its files.
    collate: ClassVar[Callable[..., Any]] = staticmethod(pseudo_collate)

    def draw(self, visualizer: Any, picture: Any, prediction: Any, file: str) -> None:
        """Writes an RGB picture with the prediction drawn on it."""
        visualizer.add_datasample("", picture, prediction, draw_gt=False, out_file=file)

    def write_prediction(self, prediction: Any, classes: list[str], stem: Path) -> None:
        raise NotImplementedError

    def metainfo(self, dataset: dict[str, Any] | None = None) -> dict[str, Any]:
        """The class names and colours that the config gives its datasets, or that their type has."""
        dataset = dataset or next((dataset for split in SPLITS for dataset in self.datasets(split)), None)
        if dataset is None:
            return {}
        kind = dataset["type"]
        if isinstance(kind, str):
            upstream = {ours: theirs for theirs, ours in self.checked_types.items()}.get(kind, kind)
            kind = import_module(f"{self.cfg.default_scope}.registry").DATASETS.get(upstream)
        return {**getattr(kind, "METAINFO", {}), **(dataset.get("metainfo") or {})}

    def classes(self) -> list[str]:
        classes = self.metainfo().get("classes")
        if isinstance(classes, str):  # ("cat") is not a tuple.
            raise ConfigError(f"metainfo's classes must be a list of names. Write classes=['{classes}'].")
        return list(classes or [])

    def set_classes(self, classes: list[str]) -> None:
        if classes == self.classes() and all(part["num_classes"] == len(classes) for part in self._class_counts()):
            return
        for dataset in (dataset for split in SPLITS for dataset in self.datasets(split)):
            dataset["metainfo"] = {"classes": tuple(classes), "palette": _palette(len(classes))}
        for part in self._class_counts():
            part["num_classes"] = len(classes)

    def prepare(self, splits: tuple[str, ...]) -> None:
        super().prepare(splits)
        datasets = [dataset for split in splits for dataset in self.datasets(split)]
        for dataset in datasets:
            dataset["type"] = self.checked_types.get(dataset["type"], dataset["type"])
        if len(datasets) > len(splits) or any(d["type"] not in self.checked_types.values() for d in datasets):
            return
        classes = self.classes()
        for part in self._class_counts():
            if classes and part["num_classes"] != len(classes):
                raise ConfigError(
                    f"{part.get('type', 'data_preprocessor')} has num_classes={part['num_classes']}, but the dataset "
                    f"has {len(classes)} classes. Make them agree, or let --train-data set both."
                )
        if len({tuple(self.metainfo(dataset).get("classes") or classes) for dataset in datasets}) > 1:
            raise ConfigError("The splits name different classes. Give every dataset the same `metainfo`.")

    def check_data(self, split: str) -> str:
        init_default_scope(self.cfg.default_scope)
        return "\n".join(_check(DATASETS.build(dataset)) for dataset in self.datasets(split))

    def show_results(self, folder: str) -> None:
        hook = {"type": "ShowResultsHook", "folder": os.path.abspath(folder)}
        self.cfg.custom_hooks = [*(self.cfg.get("custom_hooks") or []), hook]

    def predictor(self, checkpoint: str, options: Namespace) -> Predictor:
        from .showing import draw_prediction

        if options.tta or options.tiling is not None:
            raise ConfigError("With predict, --tta and --tiling are for NLSN only.")
        model = self.build_model().to(get_device())
        load_weights(model, checkpoint)
        pipeline = Compose(without_label_loading(self.datasets("test")[0]["pipeline"]))
        guard_loading(pipeline, lambda sample: picture_size(sample["img_path"], decode=True))
        visualizer = VISUALIZERS.build({**self.cfg.visualizer, "name": f"predict-{id(model)}", "vis_backends": None})
        visualizer.dataset_meta, classes = self.metainfo(), self.classes()

        @torch.no_grad()
        def predict(source: Path, stem: Path) -> None:
            batch = type(self).collate([pipeline({"img_path": str(source), "img_id": 0})])
            prediction = model.test_step(batch)[0].cpu()
            self.write_prediction(prediction, classes, stem)
            draw_prediction(self, visualizer, prediction, Path(f"{stem}.jpg"))

        return predict

    def _class_counts(self) -> Iterator[dict[str, Any]]:
        heads = [part for name, part in self.cfg.model.items() if name not in ("backbone", "rpn_head")]
        parts = nested([*heads, self.cfg.get("data_preprocessor")])
        return (part for part in parts if "num_classes" in part and not part.get("class_agnostic"))


def without_label_loading(steps: Any) -> Any:
    """A pipeline's config without its LoadAnnotations, also inside test-time augmentation."""
    if isinstance(steps, dict):
        return {**steps, "transforms": without_label_loading(steps["transforms"])} if "transforms" in steps else steps
    kept = (step for step in steps if not (isinstance(step, dict) and "Annotations" in str(step["type"])))
    return [step for step in map(without_label_loading, kept) if step]


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as part:
        part.write_text(json.dumps(content, ensure_ascii=False) + "\n", encoding="utf-8")


def _check(dataset: Any) -> str:
    if hasattr(dataset, "check_everything"):
        return dataset.check_everything()
    paths = [dataset.get_data_info(index)["img_path"] for index in range(len(dataset))]
    check_each(lambda path: picture_size(path, decode=True), paths, show_progress=True)
    return f"{len(paths):,} readable images. The labels of a {type(dataset).__name__} are not checked."


def _palette(count: int) -> list[tuple[int, ...]]:
    return [tuple(round(255 * part) for part in hsv_to_rgb(label * 0.618 % 1, 0.8, 0.95)) for label in range(count)]
