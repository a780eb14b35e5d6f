"""mmpretrain's folder datasets, with checked pictures, and labels that follow the folders' names."""

import os
from collections import Counter
from typing import Any

from mmpretrain.datasets import CustomDataset, ImageNet

from ...errors import DataError
from ...image_files import SUFFIXES, files_under, picture_size
from .. import checks


def class_folders(root: str) -> list[str]:
    names = [entry.name for entry in os.scandir(root) if entry.is_dir()] if os.path.isdir(root) else []
    if not (names := sorted(name for name in names if not name.startswith(".") and name != "__MACOSX")):
        raise DataError(f"'{root}' must hold one folder of pictures for each class, but has no folders.")
    return names


def _check_picture(sample: dict[str, Any]) -> None:
    picture_size(sample["img_path"])


class CheckedFolderDataset(CustomDataset):
    def load_data_list(self) -> list[dict[str, Any]]:
        samples = super().load_data_list()
        if not samples:
            raise DataError(f"There are no pictures in '{self.ann_file or self.img_prefix}'.")
        if self.with_label and self.CLASSES:
            strays = [sample for sample in samples if not 0 <= sample["gt_label"] < len(self.CLASSES)]
            last = len(self.CLASSES) - 1
            checks.raise_faults([f"'{s['img_path']}' has the label {s['gt_label']}, not 0 to {last}." for s in strays])
        if "://" not in self.img_prefix:
            checks.check_each(_check_picture, checks.quick_sample(samples))
        checks.guard_loading(self.pipeline, _check_picture)
        return samples

    def check_everything(self) -> str:
        samples = [self.get_data_info(index) for index in range(len(self))]
        checks.check_each(lambda sample: picture_size(sample["img_path"], decode=True), samples, show_progress=True)
        counts = Counter(sample["gt_label"] for sample in samples if "gt_label" in sample)
        return f"{len(samples):,} images\n{checks.class_summary(self.CLASSES or [], counts, 'images')}"

    def _find_samples(self) -> list[Any]:
        if not self.with_label or "://" in self.img_prefix:
            return super()._find_samples()
        folders = class_folders(self.img_prefix)
        classes = list(self.CLASSES or folders)
        self._metainfo["classes"] = tuple(classes)
        if set(folders) <= set(classes):  # Upstream counts the folders, so a missing one shifts the labels.
            labels = {folder: classes.index(folder) for folder in folders}
        elif len(folders) == len(classes) and not set(folders) & set(classes):  # ImageNet's are WordNet ids.
            labels = {folder: label for label, folder in enumerate(folders)}
        else:
            raise DataError(
                f"'{self.img_prefix}' has {len(folders)} class folders, such as {min(set(folders) - set(classes))!r}, "
                f"which do not match the model's {len(classes)} classes. "
                "To take the classes from the folders, train with --train-data DIR --val-data DIR."
            )
        files = (name for name in files_under(self.img_prefix) if os.path.splitext(name)[1].lower() in SUFFIXES)
        return [(name, labels[name.split("/")[0]]) for name in files if "/" in name]


class CheckedImageNet(ImageNet, CheckedFolderDataset):
    pass
