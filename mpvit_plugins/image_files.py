"""Finds and opens picture files, with a limit on their size and errors that name them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image

from .errors import DataError

SUFFIXES = (".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
MAX_PIXELS = 2**27  # 134 million: above any picture of COCO, ADE20K, ImageNet or DIV2K, and below Pillow's refusal.


@contextmanager
def opened(file: str | os.PathLike[str] | IO[bytes], name: str | None = None) -> Iterator[Image.Image]:
    """The picture, of which only the header has been read. A failure to decode it in the block names the file too."""
    path = name or file
    too_large = DataError(f"'{path}' has more than the limit of {MAX_PIXELS:,} pixels. Cut it into tiles.")
    try:
        with Image.open(file) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            yield picture
    except DataError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise DataError(f"'{path}' is missing.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise DataError(f"'{path}' is damaged or not a picture ({error}). Replace or remove it.") from error


def picture_size(path: str | os.PathLike[str], upright: bool = True, decode: bool = False) -> tuple[int, int]:
    """(width, height), after the EXIF rotation if `upright`. With `decode`, it proves the whole file readable."""
    with opened(path) as picture:
        width, height = picture.size
        if decode:
            picture.load()
        # The base method reads the header alone; PNG's own would decode the picture.
        turned = upright and Image.Image.getexif(picture).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (height, width) if turned and picture.format != "TIFF" else (width, height)  # TIFF's size is upright.


def files_under(folder: str | os.PathLike[str], recursive: bool = True) -> list[str]:
    """Paths relative to `folder`, sorted, without hidden files such as macOS's '._name.jpg'. Links are followed."""

    def walk(path: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
        if (real := os.path.realpath(path)) in above:  # A link back to a parent.
            return
        for entry in list(os.scandir(path)):
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if not entry.is_dir():
                yield prefix + entry.name
            elif recursive:
                yield from walk(entry.path, f"{prefix}{entry.name}/", above | {real})

    return sorted(walk(os.fspath(folder), "", frozenset())) if os.path.isdir(folder) else []


def pictures_in(folder: str | os.PathLike[str], recursive: bool = False) -> list[Path]:
    return [Path(folder, name) for name in files_under(folder, recursive) if name.lower().endswith(SUFFIXES)]
