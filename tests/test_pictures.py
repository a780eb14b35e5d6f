import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from mpvit_plugins.errors import DataError
from mpvit_plugins.image_files import pictures_in
from mpvit_plugins.pictures import read_picture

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


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_even_beside_a_malformed_tag(orientation, tmp_path):
    tags = [struct.pack("<HHI4s", 274, 3, 1, bytes([orientation])), struct.pack("<HHI4s", 282, 2, 3, b"72")]
    image = Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3))
    image.save(tmp_path / "a.png", exif=b"II*\0\x08\0\0\0\x02\0" + b"".join(tags) + bytes(4))
    image.getexif()[274] = orientation
    assert np.array_equal(read_picture(tmp_path / "a.png").colour, ImageOps.exif_transpose(image))


def test_16_bit_ppm_and_transparent_grey_lose_nothing(tmp_path):
    values = np.array([[[1, 300, 65535], [7, 8, 9]]], np.uint16)
    (tmp_path / "a.ppm").write_bytes(b"P6 2 1 65535\n" + values.astype(">u2").tobytes())
    assert np.array_equal(read_picture(tmp_path / "a.ppm").colour, values)
    Image.fromarray(values[..., 1]).save(tmp_path / "a.png", transparency=300)
    assert read_picture(tmp_path / "a.png").alpha.tolist() == [[0, 65535]]


def test_linked_folders_are_searched_once(tmp_path):
    for name in ("in", "elsewhere"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.png").touch()
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert pictures_in(tmp_path / "in", recursive=True) == [tmp_path / "in/a.png", tmp_path / "in/linked/a.png"]
