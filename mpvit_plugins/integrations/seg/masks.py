"""Pairs pictures with their label masks, and checks the masks."""

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...errors import DataError
from ...image_files import SUFFIXES, files_under, opened
from .. import checks

IGNORED = 255


def pictures_by_name(folder: str) -> dict[str, str]:
    """Name without its suffix, as `checks.loosely` spells it -> path."""
    found: dict[str, str] = {}
    for name in files_under(folder):
        stem, suffix = os.path.splitext(name)
        path = os.path.join(folder, name)
        if suffix.lower() in SUFFIXES and found.setdefault(checks.loosely(stem), path) != path:
            raise DataError(f"'{path}' and '{found[checks.loosely(stem)]}' have the same name. Rename or remove one.")
    if not found:
        raise DataError(f"There are no pictures in '{folder}'.")
    return found


def count_labels(path: str) -> Counter[int]:
    """Pixels by value. A palette picture's values are its indices."""
    with opened(path) as mask:
        if len(mask.getbands()) > 1 or mask.mode == "F" or mask.format == "JPEG":
            raise DataError(
                f"The mask '{path}' is {mask.format} in {mask.mode} mode. "
                "Save masks as grey or palette PNG files, with the class number as each pixel's value."
            )
        values = np.asarray(mask).astype(np.int64, copy=False).ravel()
    if not 0 <= values.min() <= values.max() <= IGNORED:
        raise DataError(f"The mask '{path}' has values from {values.min()} to {values.max()}. They must be 0 to 255.")
    return Counter({value: count for value, count in enumerate(np.bincount(values).tolist()) if count})


def check_range(path: str, counts: Counter[int], classes: int, reduce_zero_label: bool) -> None:
    top = max(counts.keys() - {IGNORED}, default=0)
    if top >= classes + reduce_zero_label:
        hint = " If 0 means unlabelled, set reduce_zero_label=True." if top == classes else ""
        raise DataError(
            f"The mask '{path}' has the label {top}, but with reduce_zero_label={reduce_zero_label} the {classes} "
            f"classes are {int(reduce_zero_label)} to {classes - 1 + reduce_zero_label}, and 255 is ignored.{hint}"
        )


def convention_fault(folder: str, counts: Counter[int], classes: int, reduce_zero_label: bool) -> str | None:
    """What only a whole split's values can show."""
    if counts.keys() <= {0, IGNORED} and IGNORED in counts:
        return f"The masks in '{folder}' hold only 0 and 255, and 255 means 'ignore'. Save the foreground as 1."
    if reduce_zero_label and counts.keys() - {IGNORED} == set(range(classes)):
        return (
            f"The masks in '{folder}' use exactly 0 to {classes - 1} for {classes} classes, so reduce_zero_label=True "
            "would drop the first class and shift the others. Set it to False."
        )
    return None


def total(counts: Sequence[Counter[int]]) -> Counter[int]:
    summed: Counter[int] = Counter()
    for count in counts:
        summed.update(count)
    return summed
