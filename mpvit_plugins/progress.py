"""A progress bar, on terminals only."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    return tqdm(items, description, total, leave=False, disable=None)
