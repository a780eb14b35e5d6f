import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from mpvit_plugins.errors import DataError
from mpvit_plugins.pictures import pictures_in, read_picture

from .nlsn_helpers import photo, save


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def deep(channels):
    return np.random.RandomState(0).randint(0, 2**16, (5, 7, channels), np.uint16)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_exif_rotation_applies_to_16_bit_colour(tmp_path, suffix):
    pixels, path = deep(3), tmp_path / f"a{suffix}"
    if suffix == ".tif":
        pytest.importorskip("tifffile").imwrite(path, pixels, extratags=[(274, "H", 1, 6)])
    else:
        exif, png = Image.Exif(), cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()
        exif[274] = 6
        path.write_bytes(png[:33] + chunk(b"eXIf", exif.tobytes()[6:]) + png[33:])
    assert np.array_equal(read_picture(path).colour, np.rot90(pixels, -1))


def test_16_bits_become_8_by_rounding(tmp_path):
    path = save(tmp_path / "a.png", np.array([[0, 128, 129, 65535]], np.uint16))
    assert read_picture(path).rgb8().tolist() == [[[0] * 3, [0] * 3, [1] * 3, [255] * 3]]


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 50_000, 50_000, 16, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(DataError, match="huge.png.*limit"):
        read_picture(tmp_path / "huge.png")


@pytest.mark.parametrize("pixels", [photo(40, 40), deep(3)])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("share", [0, 0.1, 0.6])
@pytest.mark.filterwarnings("ignore")
def test_a_cut_off_file_is_named(tmp_path, pixels, suffix, share):
    whole = cv2.imencode(suffix, pixels)[1].tobytes()
    (tmp_path / f"cut{suffix}").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(DataError, match=f"cut{suffix}"):
        read_picture(tmp_path / f"cut{suffix}")


def test_floating_point_samples_are_refused(tmp_path):
    with pytest.raises(DataError, match="floating-point"):
        read_picture(save(tmp_path / "a.tif", np.ones((4, 4), np.float32)))


def test_hidden_and_other_files_are_not_pictures(tmp_path):
    for name in ("b.PNG", "._b.png", "notes.txt", ".thumbs/a.png", "sub.png/c.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert pictures_in(tmp_path) == [tmp_path / "b.PNG"]
    assert pictures_in(tmp_path, recursive=True) == [tmp_path / "b.PNG", tmp_path / "sub.png/c.jpg"]
