"""COCO: a zip that holds one JSON list of detections."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any
from zipfile import ZipFile

from ..errors import ConfigError, DataError
from ..integrations.det.results import detections
from .labelless import VisionLeaderboard

MOST_DETECTIONS = 100


class Coco(VisionLeaderboard):
    def use_official_test_set(self, dataset: dict[str, Any]) -> None:
        dataset.update(ann_file="annotations/image_info_test-dev2017.json", data_prefix={"img": "test2017/"})

    def describe(self, info: dict[str, Any]) -> Any:
        return info["img_id"], [info["height"], info["width"]]

    def predict(self, sample: Any) -> list[str]:
        prediction = self.prediction(sample).to_dict()
        if self.request.task == "segm" and "masks" not in prediction["pred_instances"]:
            raise ConfigError("--task segm needs a model with a mask head.")
        left_out = {"bbox": "segmentation", "segm": "bbox"}.get(self.request.task or "")
        lines = []
        for found in detections(prediction, MOST_DETECTIONS):
            entry = {"image_id": prediction["img_id"], "category_id": self.inputs.cat_ids[found.pop("label")], **found}
            lines.append(json.dumps({key: value for key, value in entry.items() if key != left_out}))
        return lines

    def write(self, archive: ZipFile, results: Iterator[list[str]]) -> None:
        with archive.open(f"{self._official_name()}.json", "w", force_zip64=True) as file:
            file.write(b"[")
            lines = (line for result in results for line in result)
            for number, line in enumerate(lines):  # One detection a line, so that it can be read back in pieces.
                file.write(f"{',' if number else ''}\n{line}".encode())
            file.write(b"\n]\n")

    def validate(self, archive: ZipFile) -> str:
        name, sizes = self._official_name(), dict(self.samples)
        counts = validate_detections(archive, f"{name}.json", sizes, self.inputs.cat_ids)
        summary = f"{counts.total():,} detections in {len(sizes):,} images, {len(sizes) - len(counts):,} without any."
        return summary if name == self.request.out.stem else f"{summary}\nCOCO's server wants it named {name}.zip."

    def _official_name(self) -> str:
        stem, split = self.request.out.stem, {"test": "test-dev2017", "val": "val2017"}[self.request.split]
        return stem if re.fullmatch(f"detections_{split}_.+_results", stem) else f"detections_{split}_{stem}_results"


def validate_detections(
    archive: ZipFile, name: str, sizes: dict[Any, list[int]], categories: Collection[int]
) -> Counter[Any]:
    """The number of detections by image id. `sizes` gives each image's [height, width]."""
    if archive.namelist() != [name]:
        raise DataError(f"The zip must hold '{name}' alone.")
    counts: Counter[Any] = Counter()
    with archive.open(name) as file:
        for entry in (json.loads(line.rstrip(b",\n")) for line in file if line.startswith(b"{")):
            counts[entry["image_id"]] += 1
            if fault := _fault(entry, sizes, categories, counts[entry["image_id"]]):
                raise DataError(f"A detection in image {entry['image_id']} {fault}, so no submission was written.")
    if not counts:
        raise DataError("The model detected nothing in any image, and COCO's scoring refuses an empty list.")
    return counts


def _fault(entry: dict[str, Any], sizes: dict[Any, list[int]], categories: Collection[int], rank: int) -> str | None:
    box, mask = entry.get("bbox", [0, 0, 0, 0]), entry.get("segmentation")
    checks = {
        "is in no image of the test set": entry["image_id"] in sizes,
        "has a category that the test set lacks": entry["category_id"] in categories,
        f"is one of more than {MOST_DETECTIONS}": rank <= MOST_DETECTIONS,
        "has a score or box that is not finite": math.isfinite(entry["score"] + sum(box)),
        "has a box of negative size": min(box[2:]) >= 0,
        "has a mask of another size": not mask or mask["size"] == sizes.get(entry["image_id"]),
        "has a mask whose counts are not a string": not mask or isinstance(mask["counts"], str),
    }
    return next((fault for fault, passed in checks.items() if not passed), None)
