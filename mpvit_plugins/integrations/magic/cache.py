"""Decoded training pictures in one memory-mapped file, which all ranks and workers of a machine share."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from mmengine.logging import print_log

from ...errors import DataError
from .pairs import Pair

_AT_ONCE = 32  # Pictures being decoded, which bounds the memory.


class DecodedPairs:
    """The file's name follows from the pictures' paths, sizes and times, so it is never stale."""

    def __init__(self, pairs: Sequence[Pair], scale: int) -> None:
        self.scale = scale
        paths = [path.absolute() for pair in pairs for path in pair if path]
        source = _digest([scale, sorted({str(path.parent.resolve()) for path in paths})])
        self.path = cache_folder() / f"{source}-{_digest([_version(path) for path in paths])}.pixels"
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_name(f"{source}.lock")):  # One rank decodes while the others wait.
                self.sizes = self._stored_sizes() or self._decode(pairs, source)
                self._pixels  # noqa: B018  Mapped now, it outlives a later run's replacing it.
        except OSError as error:
            raise DataError(
                f"Cannot keep the decoded pictures in '{self.path.parent}': {error.strerror}. "
                "Set MPVIT_CACHE to a folder that has room for them."
            ) from error
        self._starts = [0, *np.cumsum([self._bytes(size) for size in self.sizes]).tolist()]

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Read-only views of LR and HR."""
        (height, width), stored = self.sizes[index], self._pixels[self._starts[index] : self._starts[index + 1]]
        hr = stored[: 3 * height * width * self.scale**2].reshape(height * self.scale, width * self.scale, 3)
        return stored[len(stored) - 3 * height * width :].reshape(height, width, 3), hr

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pixels"}  # A worker maps it again.

    @cached_property
    def _pixels(self) -> np.ndarray:
        return np.asarray(np.memmap(self.path, np.uint8, "r"))

    def _bytes(self, size: Sequence[int]) -> int:
        return 3 * size[0] * size[1] * (self.scale**2 + (self.scale > 1))  # At ×1, LR is HR.

    def _stored_sizes(self) -> list[list[int]] | None:
        try:
            sizes = json.loads(self.path.with_suffix(".json").read_text())
            return sizes if self.path.stat().st_size == 1 + sum(map(self._bytes, sizes)) else None
        except (FileNotFoundError, ValueError):
            return None

    def _decode(self, pairs: Sequence[Pair], source: str) -> list[list[int]]:
        print_log(f"Decoding {len(pairs)} pictures into '{self.path}', once.", "current")
        self._remove(source)
        sizes = []
        try:
            with self.path.open("wb") as file:
                for lr, hr in _read_all(pairs, self.scale):
                    file.writelines(picture.tobytes() for picture in ((hr, lr) if self.scale > 1 else (hr,)))
                    sizes.append(list(lr.shape[:2]))
                file.write(b"\0")  # An empty file cannot be mapped.
                file.flush()
                os.fsync(file.fileno())
            self.path.with_suffix(".json").write_text(json.dumps(sizes))  # Last: it marks the pixels as complete.
        except BaseException:
            self._remove(source)
            raise
        return sizes

    def _remove(self, source: str) -> None:
        for old in self.path.parent.glob(f"{source}-*"):
            old.unlink()


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "mpvit_plugins")
    return Path(os.environ.get("MPVIT_CACHE") or default).expanduser()


def _read_all(pairs: Sequence[Pair], scale: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(pairs), _AT_ONCE):
            yield from pool.map(lambda pair: pair.read(scale), pairs[start : start + _AT_ONCE])


def _version(path: Path) -> list[Any]:
    try:
        stat = path.stat()
    except OSError as error:
        raise DataError(f"Cannot read '{path}': {error.strerror}. Replace or remove it.") from error
    return [path.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
