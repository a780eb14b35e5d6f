"""mmdet's CocoDataset, on cleaned annotations and checked pictures."""

import os
from collections import Counter
from functools import cache, partial
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.datasets.api_wrappers import COCO
from mmengine.logging import print_log

from ...errors import DataError
from ...image_files import files_under
from .. import checks
from .annotations import read_annotations, select_classes


def coco_api(content: dict[str, Any]) -> COCO:
    api = COCO()
    api.dataset = content
    api.createIndex()
    api.img_ann_map, api.cat_img_map = api.imgToAnns, api.catToImgs
    return api


class CheckedCocoDataset(CocoDataset):
    def COCOAPI(self, path: str) -> COCO:  # Upstream calls this attribute to read the file.
        content = read_annotations(path)
        select_classes(content, self.metainfo["classes"], path)
        if any(getattr(step, "with_mask", False) for step in self.pipeline.transforms):
            _require_masks(content["annotations"], path)
        if "://" not in self.data_prefix["img"]:
            _find_pictures(content["images"], self.data_prefix["img"], path)
        return coco_api(content)

    def load_data_list(self) -> list[dict[str, Any]]:
        samples = super().load_data_list()
        usable = sum(len(sample["instances"]) for sample in samples)
        listed = sum(len(self.cat_img_map[category]) for category in self.cat_ids)
        if not self.test_mode and not usable:
            cause = "Its boxes must be in pixels, and inside their images." if listed else "It has no annotations."
            raise DataError(f"'{self.ann_file}' has nothing to train on. {cause}")
        if usable < listed and not self.test_mode:
            note = f"'{self.ann_file}': {listed - usable} boxes are ignored, outside their image or under one pixel."
            print_log(note, "current", 30)
        check = partial(_check_picture, not checks.ignores_orientation(self))
        if "://" not in self.data_prefix["img"]:
            checks.check_each(check, checks.quick_sample(samples))
        checks.guard_loading(self.pipeline, check)
        return samples

    def filter_data(self) -> list[dict[str, Any]]:
        samples = super().filter_data()
        if not samples:
            raise DataError(f"No image of '{self.ann_file}' passes the dataset's filter_cfg={self.filter_cfg}.")
        return samples

    def check_everything(self) -> str:
        samples = [self.get_data_info(index) for index in range(len(self))]
        checks.check_each(partial(_check_picture, not checks.ignores_orientation(self), decode=True), samples, True)
        counts = Counter(instance["bbox_label"] for sample in samples for instance in sample["instances"])
        empty = sum(not sample["instances"] for sample in samples)
        summary = f"{len(samples):,} images ({empty:,} without objects), {counts.total():,} objects"
        return f"{summary}\n{checks.class_summary(self.metainfo['classes'], counts, 'objects')}"


def _check_picture(upright: bool, sample: dict[str, Any], decode: bool = False) -> None:
    size = sample["width"], sample["height"]
    checks.check_size(sample["img_path"], size, "its entry in the annotation file", upright, decode)


def _require_masks(annotations: list[dict[str, Any]], path: str) -> None:
    bare = [annotation["id_in_file"] for annotation in annotations if not annotation["segmentation"]]
    if bare:
        which = (
            "It has boxes only" if len(bare) == len(annotations) else f"The annotations with ids {bare[:5]} have none"
        )
        raise DataError(
            f"This model needs masks, but '{path}' lacks them. {which}. "
            "Add them, or use a detector without masks, such as configs/mpvit/retinanet_mpvit_s.py."
        )


def _find_pictures(images: list[dict[str, Any]], folder: str, path: str) -> None:
    """Corrects each `file_name` that differs from its file in case, in accents' encoding or in leading folders."""

    @cache
    def listing(parent: str) -> set[str]:
        return set(os.listdir(parent)) if os.path.isdir(parent) else set()

    @cache
    def loose_names() -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in files_under(folder):
            names.setdefault(checks.loosely(name), []).append(name)
        return names

    faults = []
    written: dict[str, str] = {}  # File -> its name in the JSON.
    for image in images:
        parent, name = os.path.split(os.path.join(folder, image["file_name"]))
        if name not in listing(parent):
            parts = checks.loosely(image["file_name"]).split("/")
            endings = ("/".join(parts[start:]) for start in range(len(parts)))
            matches = next((loose_names()[ending] for ending in endings if ending in loose_names()), [])
        else:
            matches = [image["file_name"]]
        # Two names that lead to one file are two pictures, of which one is missing.
        if len(matches) == 1 and written.setdefault(matches[0], image["file_name"]) == image["file_name"]:
            image["file_name"] = matches[0]
        else:
            faults.append(f"'{os.path.join(parent, name)}' is missing (image id {image['id']!r} of '{path}').")
    checks.raise_faults(faults)
