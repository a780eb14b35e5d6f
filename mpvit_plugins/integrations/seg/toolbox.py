import os
from pathlib import Path
from typing import Any

from PIL import Image

from ...atomic import replacing
from ...errors import ConfigError, DataError
from ..checks import check_each
from ..toolbox import SPLITS, nested
from ..vision import VisionToolbox
from . import masks

_ADE_FOLDER = "ADEChallengeData2016"


class SegToolbox(VisionToolbox):
    checked_types = {"ADE20KDataset": "CheckedADE20KDataset", "BaseSegDataset": "CheckedSegDataset"}
    usual_size = (512, 512)
    _assumed: tuple[dict[str, Any], ...] = ()  # Datasets whose reduce_zero_label is taken to be that of training.

    def move_data(self, root: str) -> None:
        inner = os.path.join(root, _ADE_FOLDER)  # The folder that ADE20K's archive makes.
        super().move_data(inner if os.path.isdir(inner) else root)

    def use_own_data(self, split: str, paths: list[str]) -> None:
        if len(paths) != 2:
            raise ConfigError("A segmenter's own data is an image folder, then the folder of its masks.")
        for dataset in self.datasets(split):
            dataset["metainfo"] = self.metainfo()  # The names stay, unless the data or a checkpoint brings others.
            if split != "train" and "reduce_zero_label" not in dataset:
                trained = next(iter(self.datasets("train")), {})
                dataset["reduce_zero_label"] = trained.get("reduce_zero_label", "ADE20K" in str(trained.get("type")))
                self._assumed = (*self._assumed, dataset)
            prefixes = {"img_path": paths[0], "seg_map_path": paths[1]}
            dataset.update(type="BaseSegDataset", data_root=None, data_prefix=prefixes, ann_file="")
            dataset.update(img_suffix=".jpg", seg_map_suffix=".png")
            for step in nested(dataset["pipeline"]):
                step.pop("reduce_zero_label", None)  # The dataset's own setting holds.

    def own_classes(self, split: str) -> list[str]:
        dataset = self.datasets(split)[0]
        if any(dataset is assumed for assumed in self._assumed):
            dataset["reduce_zero_label"] = False  # There is no training to take it from.
        folder, first = dataset["data_prefix"]["seg_map_path"], int(dataset.get("reduce_zero_label", False))
        counts = masks.total(
            check_each(masks.count_labels, list(masks.pictures_by_name(folder).values()), show_progress=True)
        )
        if (top := max(counts.keys() - {masks.IGNORED}, default=0)) <= first:
            raise DataError(masks.convention_fault(folder, counts, 2, False) or f"'{folder}' has only one class.")
        return [f"class {value}" for value in range(first, top + 1)]

    def set_classes(self, classes: list[str]) -> None:
        if not set(classes) <= set(self.classes()):  # ADE20KDataset takes only its own names.
            for dataset in (dataset for split in SPLITS for dataset in self.datasets(split)):
                if dataset["type"] == "ADE20KDataset":
                    dataset.update(type="BaseSegDataset", reduce_zero_label=True)
        super().set_classes(classes)

    def adopt(self, dataset_meta: dict[str, Any]) -> None:
        super().adopt(dataset_meta)
        for dataset in self._assumed:
            dataset["reduce_zero_label"] = dataset_meta.get("reduce_zero_label", dataset["reduce_zero_label"])

    def write_prediction(self, prediction: Any, classes: list[str], stem: Path) -> None:
        labels = Image.fromarray(prediction.pred_sem_seg.data[0].byte().numpy())
        with replacing(f"{stem}.labels.png") as part:
            labels.save(part, "PNG")


TOOLBOX = SegToolbox
