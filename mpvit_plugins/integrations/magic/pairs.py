"""Finds a set's pictures in the usual layouts, and pairs each original (HR) with its reduction (LR)."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ...errors import ConfigError, DataError, MissingFileError
from ...image_files import pictures_in
from ...ops.bicubic import bicubic
from ...ops.image_quality import Protocol
from ...pictures import read_picture

ROOT_ITSELF = "."
_OTHER_NAMES = {"B100": ("BSD100", "BSDS100"), "Manga109": ("manga109",), "Urban100": ("urban100",)}


class Pair(NamedTuple):
    hr: Path
    lr: Path | None  # None: made from `hr`.

    def read(self, scale: int) -> tuple[np.ndarray, np.ndarray]:
        """LR and HR as uint8 RGB, with HR cropped to `scale` times the size of LR."""
        original = read_picture(self.hr).rgb8()
        height, width = (size // scale for size in original.shape[:2])
        hr = np.ascontiguousarray(original[: height * scale, : width * scale])
        if self.lr is None:
            if scale == 1 or not hr.size:
                return hr[:height, :width], hr
            return bicubic(torch.from_numpy(hr), height, width).numpy(), hr
        lr = read_picture(self.lr).rgb8()
        if lr.shape[:2] != (height, width):
            raise DataError(
                f"'{self.lr}' is {size_of(lr)}, but '{self.hr}' is {size_of(original)}, "
                f"so at ×{scale} it must be {width}×{height}. Check the scale, or replace one of them."
            )
        return lr, hr

    def read_for_scoring(self, scale: int, noise_sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """As `read`, with noise that follows from the picture's name."""
        lr, hr = self.read(scale)
        if not lr.size:
            raise DataError(f"'{self.hr}' is too small to reduce {scale} times. Remove it.")
        return with_noise(lr, noise_sigma, np.random.RandomState(zlib.crc32(os.fsencode(self.hr.stem)))), hr


def with_noise(picture: np.ndarray, sigma: float, generator: Any) -> np.ndarray:
    """Neither rounded nor clipped, as in the denoising benchmarks."""
    return (picture + generator.normal(0, sigma, picture.shape)).astype(np.float32) if sigma else picture


class PictureSet(NamedTuple):
    name: str
    hr: Path
    lr: Path | None

    def protocol(self, scale: int) -> Protocol:
        return Protocol.for_scale(scale, div2k=self.name.startswith("DIV2K"))

    def pairs(self, scale: int) -> list[Pair]:
        originals = require_pictures(self.hr)
        if self.lr is None:
            return [Pair(path, None) for path in originals]
        partners = find_partners(originals, self.lr, [f"x{scale}", ""])
        return [Pair(*paths) for paths in zip(originals, partners, strict=True)]


def find_set(root: str | Path, names: Sequence[str], scale: int) -> PictureSet | None:
    """The first of `names` that `root` holds. ROOT_ITSELF also takes pictures that lie right in `root`."""
    for name in names:
        for hr, lr in _layouts(Path(root), name, scale):
            if hr.is_dir() and (lr or pictures_in(hr)):
                title = Path(root).resolve().name if name == ROOT_ITSELF else name
                return PictureSet(title, hr, lr if lr and lr.is_dir() and scale > 1 else None)
    return None


def require_set(root: str | Path, names: Sequence[str], scale: int, lr_folder: str | None = None) -> PictureSet:
    if lr_folder and scale == 1:
        raise ConfigError(f"At ×1 the input is the original plus noise, so leave out the lr_folder '{lr_folder}'.")
    if found := find_set(root, names, scale):
        return found._replace(lr=Path(lr_folder)) if lr_folder else found
    wanted = ", ".join("pictures" if name == ROOT_ITSELF else name for name in names)
    problem = f"holds none of these: {wanted}" if Path(root).is_dir() else "is not a folder"
    raise MissingFileError(f"'{root}' {problem}. Pass --data-root with the folder that holds the data.")


def _layouts(root: Path, name: str, scale: int) -> list[tuple[Path, Path | None]]:
    """Where HR and LR would be: as DIV2K is downloaded, as EDSR and mmagic keep benchmarks, or HR alone."""
    layouts: list[tuple[Path, Path | None]] = []
    folders = [root]
    if name != ROOT_ITSELF:
        parents = [root, root / "DIV2K", root / "benchmark"]
        layouts = [(parent / f"{name}_HR", parent / f"{name}_LR_bicubic" / f"X{scale}") for parent in parents]
        folders = [parent / alias for parent in parents for alias in (name, *_OTHER_NAMES.get(name, ()))]
    for folder in folders:
        layouts += [
            (folder / "HR", folder / "LR_bicubic" / f"X{scale}"),
            (folder / "GTmod12", folder / f"LRbicx{scale}"),
        ]
    return layouts + [(folder, None) for folder in folders]


def require_pictures(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise MissingFileError(f"'{folder}' is not a folder.")
    if not (paths := pictures_in(folder)):
        raise DataError(f"'{folder}' holds no pictures. Put them right in it, or name another folder.")
    return paths


def find_partners(originals: Sequence[Path], folder: Path, endings: Sequence[str]) -> list[Path]:
    """For each original, the picture in `folder` that has its name with the first of `endings` that fits."""
    by_stem: dict[str, list[Path]] = {}
    for path in require_pictures(folder):
        by_stem.setdefault(path.stem, []).append(path)
    found = {path: next((by_stem[s] for end in endings if (s := path.stem + end) in by_stem), []) for path in originals}
    if lonely := [path for path, partners in found.items() if not partners]:
        others = f" {len(lonely) - 1} more have none." if lonely[1:] else ""
        expected = folder / f"{lonely[0].stem}{endings[0]}.png"
        raise MissingFileError(f"'{lonely[0]}' has no partner such as '{expected}'.{others} Add it, or remove both.")
    owners: dict[Path, Path] = {}
    for path, partners in found.items():
        if (owner := owners.setdefault(partners[0], path)) != path:
            raise DataError(f"'{partners[0]}' could belong to both '{owner}' and '{path}'. Rename one.")
        if partners[1:]:
            raise DataError(f"Both '{partners[0]}' and '{partners[1]}' could belong to '{path}'. Remove one.")
    return [partners[0] for partners in found.values()]


def size_of(picture: np.ndarray) -> str:
    return f"{picture.shape[1]}×{picture.shape[0]}"
