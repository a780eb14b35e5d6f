"""Reads and writes pictures, in whatever mode they are stored."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms

from .atomic import replacing
from .errors import DataError
from .image_files import opened

_TIFF_BITS_PER_SAMPLE = 258
# EXIF orientation -> (quarter turns to the left, after a mirroring). Pillow's own function trips over other bad tags.
_UPRIGHT = {2: (0, True), 3: (2, False), 4: (2, True), 5: (1, True), 6: (3, False), 7: (3, True), 8: (1, False)}


class Picture(NamedTuple):
    """Upright, and uint8 or uint16."""

    colour: np.ndarray  # (H, W, 3) for RGB, (H, W, 1) for grey
    alpha: np.ndarray | None = None  # (H, W)
    profile: bytes | None = None  # ICC

    def rgb8(self) -> np.ndarray:
        colour = self.colour if self.colour.dtype == np.uint8 else (self.colour / 257).round().astype(np.uint8)
        return colour.repeat(3, 2) if colour.shape[2] == 1 else colour


def read_picture(path: Path) -> Picture:
    """The first frame. Raises DataError for a damaged file, and from its header alone for one beyond the size limit."""
    with opened(path) as image:
        if image.mode in ("I", "F") and image.format == "TIFF":
            raise DataError(f"'{path}' has signed, 32-bit or floating-point samples. Convert it to 8 or 16 bits.")
        pixels, profile = _stored_pixels(path, image)
        # Pillow and OpenCV turn a TIFF themselves.
        orientation: Any = 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation)
    turns, mirrored = _UPRIGHT.get(orientation, (0, False))
    pixels = np.rot90(pixels[:, ::-1] if mirrored else pixels, turns)
    return _split_alpha(pixels.copy(), profile)


def _stored_pixels(path: Path, image: Image.Image) -> tuple[np.ndarray, bytes | None]:
    """(H, W, channels), and the ICC profile that still applies."""
    if _has_16_bit_colour(image):
        return _read_16_bit_colour(path), None
    if image.mode.startswith("I"):
        grey = np.array(image).astype(np.uint16)
        alpha = [np.where(grey == image.info["transparency"], 0, 65535)] if "transparency" in image.info else []
        return np.dstack([grey, *alpha]).astype(np.uint16), None
    profile = image.info.get("icc_profile")
    if image.mode == "CMYK" and profile:
        return _printed_colours(image, profile), None
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + ("A" if image.has_transparency_data else "")
    return np.atleast_3d(np.array(image.convert(mode))), profile


def write_png(path: Path, picture: Picture) -> None:
    pixels = picture.colour if picture.alpha is None else np.dstack([picture.colour, picture.alpha])
    with replacing(path) as part:
        if pixels.dtype == np.uint8:
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            image.save(part, "PNG", icc_profile=picture.profile, compress_level=3)
        else:  # Pillow cannot write 16-bit colour.
            bgra = {1: [0], 2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[pixels.shape[2]]
            part.write_bytes(cv2.imencode(".png", np.ascontiguousarray(pixels[..., bgra]))[1].data)


def _printed_colours(image: Image.Image, profile: bytes) -> np.ndarray:
    try:
        srgb = ImageCms.createProfile("sRGB")
        return np.array(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
    except ImageCms.PyCMSError as error:
        raise ValueError(f"its colour profile: {error}") from error


def _has_16_bit_colour(image: Any) -> bool:
    """Pillow would keep only the upper 8 bits."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(_TIFF_BITS_PER_SAMPLE, ())
    if image.format == "PPM":
        return isinstance(image.tile[0][3], tuple) and image.tile[0][3][-1] == 65535
    return image.format == "PNG" and ";16" in image.tile[0][3]


def _read_16_bit_colour(path: Path) -> np.ndarray:
    stored: Any = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise ValueError("its pixels cannot be decoded")
    return stored[..., [2, 1, 0, 3][: stored.shape[2]]]


def _split_alpha(pixels: np.ndarray, profile: bytes | None) -> Picture:
    if pixels.shape[2] in (2, 4):
        return Picture(pixels[..., :-1], pixels[..., -1], profile)
    return Picture(pixels, None, profile)
