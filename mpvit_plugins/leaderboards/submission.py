"""Predicts a test set on all ranks, streams the results into a zip, and validates it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import torch
from mmengine.dist import get_dist_info
from torch.utils.data import DataLoader

from ..atomic import replacing
from ..engine import ranks
from ..errors import DataError
from ..image_files import opened
from ..integrations.checks import raise_faults
from ..integrations.toolbox import Toolbox
from ..progress import progress


class Request(NamedTuple):
    checkpoint: str
    out: Path
    split: str  # val or test
    tta: bool
    task: str | None = None  # COCO: bbox or segm. None writes all that the model predicts.
    extra_data: bool = False  # NTIRE asks whether training used more than DIV2K.


class Leaderboard:
    inputs: Any  # What `predict` takes, by index.
    workers = 0  # For loading the inputs.

    def __init__(self, toolbox: Toolbox, request: Request) -> None:
        self.request = request

    def predict(self, sample: Any) -> Any:
        """One input's result, small enough to send to rank 0."""
        raise NotImplementedError

    def write(self, archive: ZipFile, results: Iterator[Any]) -> None:
        """`results` come in the order of `inputs`."""
        raise NotImplementedError

    def validate(self, archive: ZipFile) -> str:
        """Raises DataError unless the leaderboard would accept the file. Returns a summary."""
        raise NotImplementedError


def submit(board: Leaderboard) -> None:
    results = _results(board)
    if get_dist_info()[0]:
        for _ in results:
            pass
        return
    with replacing(board.request.out) as part:
        with ZipFile(part, "w", ZIP_DEFLATED) as archive:
            board.write(archive, iter(progress(results, "Predicting", len(board.inputs))))
        with ZipFile(part) as archive:
            summary = board.validate(archive)
    print(f"Wrote and validated '{board.request.out}': {summary}")


@torch.no_grad()
def _results(board: Leaderboard) -> Iterator[Any]:
    """On rank 0, every result. They pass through the process group one at a time, so nothing piles up."""
    (rank, size), count = get_dist_info(), len(board.inputs)
    mine = range(rank, count, size)
    loader = DataLoader(board.inputs, None, sampler=mine, num_workers=board.workers, collate_fn=_unchanged)
    samples = iter(loader)
    for start in range(0, count, size):
        result = board.predict(next(samples)) if start + rank < count else None
        yield from ranks.gather(result)[: count - start]


def _unchanged(sample: Any) -> Any:
    return sample


def flat_names(paths: Sequence[Path | str]) -> list[str]:
    """The PNG name for each input, in a zip without folders."""
    owners: dict[str, Path | str] = {}
    for path in paths:
        if (owner := owners.setdefault(f"{Path(path).stem}.png", path)) != path:
            raise DataError(f"'{owner}' and '{path}' would have the same name in the zip. Rename one.")
    return list(owners)


def validate_pictures(
    archive: ZipFile, sizes: dict[str, tuple[int, int]], mode: str, values: range, others: Sequence[str] = ()
) -> None:
    """The zip holds exactly `others` and a PNG of each name and size, in that mode and with values in that range."""
    names, wanted = archive.namelist(), {*sizes, *others}
    faults = [f"The zip lacks '{name}'." for name in sorted(wanted - set(names))]
    faults += [f"The zip should not hold '{name}'." for name in sorted(set(names) - wanted)]
    raise_faults(faults + ["The zip holds a name twice."] * (len(names) > len(set(names))))
    for name, size in sizes.items():
        with archive.open(name) as file, opened(file, name) as picture:
            picture.load()
            if (picture.format, picture.mode, picture.size) != ("PNG", mode, size):
                found = f"{picture.format}, {picture.mode}, {picture.size}"
                faults.append(f"'{name}' in the zip is {found}, but must be PNG, {mode}, {size}.")
            elif mode == "L" and not all(value in values for value in picture.getextrema()):
                faults.append(f"'{name}' in the zip has values outside {values[0]} to {values[-1]}.")
    raise_faults(faults)
