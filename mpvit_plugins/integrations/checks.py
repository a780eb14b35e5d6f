"""What the checks of all kinds of dataset share."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ..errors import DataError
from ..image_files import picture_size
from ..progress import progress

Item = TypeVar("Item")

_QUICK_SAMPLE = 500
_MOST_FAULTS_SHOWN = 10


def quick_sample(items: Sequence[Item]) -> Sequence[Item]:
    """Evenly spaced items, few enough to open before every run."""
    return items[:: max(-(-len(items) // _QUICK_SAMPLE), 1)]


def check_each(check: Callable[[Item], Any], items: Sequence[Item], show_progress: bool = False) -> list[Any]:
    """The results of `check` for all items, or one error that lists their faults."""

    def attempt(item: Item) -> Any:
        try:
            return check(item)
        except DataError as fault:
            return fault

    with ThreadPoolExecutor(8) as pool:
        attempts = pool.map(attempt, items)
        results = list(progress(attempts, "Reading", len(items)) if show_progress else attempts)
    raise_faults([str(result) for result in results if isinstance(result, DataError)])
    return results


def raise_faults(faults: Sequence[str]) -> None:
    if len(faults) > 1:
        more = [f"and {len(faults) - _MOST_FAULTS_SHOWN} more"] if len(faults) > _MOST_FAULTS_SHOWN else []
        raise DataError("\n  - ".join([f"{len(faults)} faults:", *faults[:_MOST_FAULTS_SHOWN], *more]))
    if faults:
        raise DataError(faults[0])


def class_summary(classes: Sequence[str], counts: Counter[int], unit: str) -> str:
    absent = [name for label, name in enumerate(classes) if not counts[label]]
    common = ", ".join(f"{classes[label]} {count:,}" for label, count in counts.most_common(15))
    lines = [f"  {len(classes)} classes. Most {unit}: {common}"]
    if absent:
        lines.append(f"  {len(absent)} classes never occur: {', '.join(absent[:15])}{', …' if absent[15:] else ''}")
    return "\n".join(lines)


def loosely(name: str) -> str:
    """A file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def ignores_orientation(dataset: Any) -> bool:
    return any("ignore_orientation" in str(getattr(step, "color_type", "")) for step in dataset.pipeline.transforms)


def check_size(path: str, expected: tuple[int, int], source: str, upright: bool, decode: bool = False) -> None:
    """Raises unless the picture, as the pipeline will load it, has the (width, height) that `source` gives."""
    size = picture_size(path, upright, decode)
    if size == expected:
        return
    fault = f"'{path}' is {size[0]}×{size[1]}, but {source} is {expected[0]}×{expected[1]}."
    if upright and picture_size(path, upright=False) == expected:
        fault += (
            " Its EXIF tag rotates it, and it was labelled unrotated. Remove that tag, "
            "or set color_type='color_ignore_orientation' in LoadImageFromFile."
        )
    raise DataError(fault)


class CheckedLoad:
    """Wraps a pipeline's loading step: checks each sample first, and names the file if loading fails."""

    def __init__(self, step: Callable[[Any], Any], check: Callable[[dict[str, Any]], Any]) -> None:
        self.step, self.check = step, check
        self.color_type = getattr(step, "color_type", "")

    def __call__(self, sample: dict[str, Any]) -> Any:
        if "://" not in sample["img_path"]:
            self.check(sample)
        try:
            return self.step(sample)
        except (AssertionError, AttributeError, OSError) as error:  # OpenCV answers a damaged file with None.
            raise DataError(f"'{sample['img_path']}' is damaged or not a picture. Replace or remove it.") from error


def guard_loading(pipeline: Any, check: Callable[[dict[str, Any]], Any]) -> None:
    for index, step in enumerate(pipeline.transforms):
        if type(step).__name__ == "LoadImageFromFile":
            pipeline.transforms[index] = CheckedLoad(step, check)
