"""Reads a COCO-format file, as people really save it, into the strict form that pycocotools and mmdet assume."""

import json
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from mmengine.logging import print_log
from pycocotools import mask as rle

from ...errors import DataError, MissingFileError
from ..checks import raise_faults

MAX_BYTES = 8 * 2**30
_PLACEHOLDERS = {"_background_", "__background__", "__ignore__"}

Entry = dict[str, Any]


def read_annotations(path: str) -> dict[str, Any]:
    """Categories come in the order of their ids, one for each name. Annotations are numbered from 1."""
    content = _parse(path)
    faults: list[str] = []

    def cleaned(kind: str, clean: Callable[[Entry], Entry]) -> list[Entry]:
        entries = []
        for position, entry in enumerate(content.get(kind) or []):
            try:
                entries.append(clean(entry))
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                name = f"id {entry['id']!r}" if isinstance(entry, dict) and "id" in entry else f"number {position + 1}"
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                faults.append(f"'{path}': in {kind}, the entry with {name} is wrong: {cause}.")
        raise_faults(faults)
        return entries

    images = _by_id(cleaned("images", _image), path, "images")
    categories = _by_id(sorted(cleaned("categories", _category), key=lambda entry: entry["id"]), path, "categories")
    annotations = cleaned("annotations", lambda entry: _annotation(entry, images, categories))
    if not images:
        raise DataError(f"'{path}' lists no images.")
    for number, annotation in enumerate(annotations, 1):
        # COCO's scoring takes the id 0 for "no match", and needs unique ones.
        annotation["id"], annotation["id_in_file"] = number, annotation.get("id", number)
    merged = _merge_namesakes(list(categories.values()), annotations)
    return {"info": {}, "images": list(images.values()), "categories": merged, "annotations": annotations}


def class_names(content: dict[str, Any]) -> list[str]:
    """The categories, without the empty stand-ins for a background or a super-category that some tools add."""
    used = {annotation["category_id"] for annotation in content["annotations"]}
    stand_ins = _PLACEHOLDERS | {c["supercategory"] for c in content["categories"] if c["supercategory"] != c["name"]}
    return [c["name"] for c in content["categories"] if c["id"] in used or c["name"] not in stand_ins]


def select_classes(content: dict[str, Any], classes: Sequence[str], path: str) -> None:
    """Leaves one category for each class, in the classes' order. Upstream would take the file's order for it."""
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise DataError(f"The config's classes name {repeated[0]!r} twice.")
    by_name = {category["name"]: category for category in content["categories"]}
    used = {annotation["category_id"] for annotation in content["annotations"]}
    unknown = [name for name, category in by_name.items() if category["id"] in used and name not in classes]
    absent = [name for name in classes if name not in by_name]
    if absent and (unknown or len(absent) == len(classes)):
        raise DataError(
            f"'{path}' has the categories {(unknown or list(by_name))[:5]}, which the model's classes lack, and lacks "
            f"their {absent[:5]}. To take the classes from the data, train with --train-data IMAGES JSON."
        )
    if unknown:
        print_log(f"'{path}': leaving out {len(unknown)} categories that are not classes: {unknown[:5]}", "current", 30)
    spare = max(category["id"] for category in by_name.values()) + 1
    content["categories"] = [by_name.get(name, {"id": spare + i, "name": name}) for i, name in enumerate(classes)]


def _parse(path: str) -> dict[str, Any]:
    if not os.path.isfile(path):
        raise MissingFileError(f"The annotation file '{path}' does not exist.")
    if (size := os.path.getsize(path)) > MAX_BYTES:
        raise DataError(f"'{path}' has {size / 2**30:.1f} GiB. Annotation files may have {MAX_BYTES >> 30}: split it.")
    try:
        with open(path, "rb") as file:
            content = json.load(file)
    except (OSError, RecursionError, ValueError) as error:
        raise DataError(f"'{path}' cannot be read as JSON in UTF-8: {error}") from error
    parts = ("images", "categories", "annotations")
    if not isinstance(content, dict) or not all(isinstance(content.get(part) or [], list) for part in parts):
        raise DataError(f"'{path}' is not in COCO format, which is an object with the lists {', '.join(parts)}.")
    return content


def _key(identifier: Any) -> int | str:
    """1, 1.0 and "1" are the same id."""
    if isinstance(identifier, str) and not identifier.isdecimal():
        return identifier
    if isinstance(identifier, float) and not identifier.is_integer():
        raise ValueError(f"the id {identifier} is not a whole number")
    return int(identifier)


def _numbers(values: Any, name: str) -> list[float]:
    """Some tools write numbers as text."""
    try:
        if isinstance(values, list):
            return list(map(float, values))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"its {name} must be a list of numbers, not {values!r:.80}")


def _by_id(entries: list[Entry], path: str, kind: str) -> dict[int | str, Entry]:
    by_id: dict[int | str, Entry] = {}
    for entry in entries:
        if by_id.setdefault(entry["id"], entry) != entry:
            raise DataError(f"'{path}': two different {kind} have the id {entry['id']!r}.")
    if len({type(identifier) for identifier in by_id}) > 1:  # COCO's scoring sorts them.
        for entry in by_id.values():
            entry["id"] = str(entry["id"])
    return by_id


def _image(entry: Entry) -> Entry:
    width, height = int(float(entry["width"])), int(float(entry["height"]))
    if min(width, height) < 1:
        raise ValueError(f"its size is {width}×{height}")
    name = entry["file_name"].replace("\\", "/")
    return {**entry, "id": _key(entry["id"]), "file_name": name, "width": width, "height": height}


def _category(entry: Entry) -> Entry:
    name, parent = str(entry["name"]).strip(), str(entry.get("supercategory"))
    return {**entry, "id": int(_key(entry["id"])), "name": name, "supercategory": parent}


def _annotation(entry: Entry, images: dict[Any, Entry], categories: dict[Any, Entry]) -> Entry:
    image, category = images.get(_key(entry["image_id"])), categories.get(_key(entry["category_id"]))
    if image is None:
        raise ValueError(f"its image_id {entry['image_id']!r} is not among the images")
    if category is None:
        raise ValueError(f"its category_id {entry['category_id']!r} is not among the categories")
    entry.update(image_id=image["id"], category_id=category["id"], iscrowd=int(entry.get("iscrowd") or 0))
    outline = entry["segmentation"] = _segmentation(entry.get("segmentation") or [], image)
    area = float(entry.get("area") or 0)
    mask = _encoded(outline, image) if area <= 0 or not entry.get("bbox") else None
    if not entry.get("bbox") and mask is None:
        raise ValueError("it has neither a bbox nor a segmentation")
    box = _numbers(entry.get("bbox") or rle.toBbox(mask).tolist(), "bbox")
    if len(box) != 4 or not math.isfinite(sum(box) + area) or min(box[2:]) < 0:
        raise ValueError(f"its bbox {box} is not [x, y, width, height], or its area is not a number")
    entry.update(bbox=box, area=area if area > 0 else float(rle.area(mask)) if mask else box[2] * box[3])
    return entry


def _segmentation(outline: Any, image: Entry) -> Any:
    if isinstance(outline, dict):
        size, counts = [image["height"], image["width"]], outline["counts"]
        if _numbers(outline["size"], "mask's size") != size:
            raise ValueError(f"its mask has the size {outline['size']}, but its image has {size}")
        if not isinstance(counts, str):
            counts = list(map(int, _numbers(counts, "mask's counts")))
            if sum(counts) != size[0] * size[1] or min(counts) < 0:
                raise ValueError("its mask's counts do not add up to its size")
        return {"size": size, "counts": counts}
    polygons = outline if all(isinstance(polygon, list) for polygon in outline) else [outline]
    polygons = [_numbers(polygon, "polygons") for polygon in polygons]
    reach = 100 * max(image["width"], image["height"])  # pycocotools walks along each edge, pixel by pixel.
    for polygon in polygons:
        if len(polygon) % 2 or not math.isfinite(sum(polygon)) or (polygon and max(map(abs, polygon)) > reach):
            raise ValueError("its polygons must be lists of x, y, x, y, … in pixels")
    # pycocotools takes four numbers for a box, and fails on fewer.
    return [polygon for polygon in polygons if len(polygon) >= 6] or [[0] * 6 for polygon in polygons[:1] if polygon]


def _encoded(outline: Any, image: Entry) -> Any:
    if not outline:
        return None
    if isinstance(outline, dict) and isinstance(outline["counts"], str):
        return outline
    encoded = rle.frPyObjects(outline, image["height"], image["width"])
    return rle.merge(encoded) if isinstance(encoded, list) else encoded


def _merge_namesakes(categories: list[Entry], annotations: list[Entry]) -> list[Entry]:
    used = {annotation["category_id"] for annotation in annotations}
    by_name: dict[str, Entry] = {}
    for category in sorted(categories, key=lambda category: category["id"] not in used):
        by_name.setdefault(category["name"], category)
    kept_id = {category["id"]: by_name[category["name"]]["id"] for category in categories}
    for annotation in annotations:
        annotation["category_id"] = kept_id[annotation["category_id"]]
    return sorted(by_name.values(), key=lambda category: category["id"])
