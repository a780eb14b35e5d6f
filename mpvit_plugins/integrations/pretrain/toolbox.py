import os
from pathlib import Path
from typing import Any

from mmengine.dataset import default_collate

from ...errors import ConfigError
from ..vision import VisionToolbox, write_json


class PretrainToolbox(VisionToolbox):
    checked_types = {"ImageNet": "CheckedImageNet", "CustomDataset": "CheckedFolderDataset"}
    collate = staticmethod(default_collate)

    def dataset_paths(self, dataset: dict[str, Any]) -> list[str]:
        by_split = dataset["type"] == "ImageNet" and dataset.get("split") and not dataset.get("data_prefix")
        split_folder = [os.path.join(dataset.get("data_root", ""), dataset["split"])] if by_split else []
        return [*super().dataset_paths(dataset), *split_folder]

    def use_own_data(self, split: str, paths: list[str]) -> None:
        if len(paths) != 1:
            raise ConfigError("A classifier's own data is one folder, with a folder of pictures for each class.")
        for dataset in self.datasets(split):
            if dataset["type"] == "ImageNet":  # Its names stay, unless the data or a checkpoint brings others.
                dataset["metainfo"] = {"classes": tuple(self.classes())}
            dataset.update(type="CustomDataset", data_root="", data_prefix=paths[0], ann_file="")
            dataset.pop("split", None)

    def own_classes(self, split: str) -> list[str]:
        from .dataset import class_folders

        return class_folders(self.datasets(split)[0]["data_prefix"])

    def set_classes(self, classes: list[str]) -> None:
        super().set_classes(classes)
        for metric in (*self.metrics("val"), *self.metrics("test")):
            if isinstance(metric.get("topk"), list | tuple):
                metric["topk"] = tuple(k for k in metric["topk"] if k <= len(classes))

    def draw(self, visualizer: Any, picture: Any, prediction: Any, file: str) -> None:
        visualizer.visualize_cls(picture, prediction, draw_gt=False, resize=384, out_file=file)

    def write_prediction(self, prediction: Any, classes: list[str], stem: Path) -> None:
        scores, labels = prediction.pred_score.topk(min(5, len(prediction.pred_score)))
        best = zip(labels.tolist(), scores.tolist(), strict=True)
        write_json(Path(f"{stem}.json"), [{"class": classes[i], "label": i, "score": score} for i, score in best])


TOOLBOX = PretrainToolbox
