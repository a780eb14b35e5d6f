import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from mpvit_plugins.cli.predict import plan
from mpvit_plugins.errors import ConfigError, DataError, MissingFileError

from ..helpers import mpvit
from ..nlsn_helpers import SMALL, TINY_OPTIONS, photo, repeated, repeating_checkpoint, save

RGB = photo(9, 14)


@pytest.fixture
def predict(tmp_path):
    checkpoint = repeating_checkpoint(tmp_path / "model.pth")
    return lambda *arguments: mpvit("predict", SMALL, checkpoint, *arguments, "--out", tmp_path / "out", *TINY_OPTIONS)


def test_every_kind_of_picture_comes_out_right(predict, tmp_path):
    folder, image = tmp_path / "in", Image.fromarray(RGB)
    folder.mkdir()
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image.save(folder / "rgb.png", icc_profile=profile)
    expected = {"rgb": RGB, "dot": RGB[:1, :1], "turned": np.rot90(RGB, -1)}
    save(folder / "dot.png", expected["dot"])
    exif = Image.Exif()
    exif[274] = 6
    image.save(folder / "turned.png", exif=exif)
    for mode, shown in {"L": "L", "1": "L", "P": "RGB", "CMYK": "RGB", "LA": "LA", "RGBA": "RGBA"}.items():
        converted = image.convert(mode)
        if "A" in mode:
            converted.putalpha(77)
        converted.save(folder / f"mode{mode}.tif")
        expected[f"mode{mode}"] = np.array(converted.convert(shown))
    palette = image.quantize(4)
    palette.save(folder / "keyed.png", transparency=bytes([50] * 4))
    expected["keyed"] = np.dstack([palette.convert("RGB"), np.full(RGB.shape[:2], 50)])
    deep = np.random.RandomState(0).randint(0, 2**16, (9, 14, 4), np.uint16)
    deep[..., 3] = 12345
    deep = {"grey16": deep[..., 0], "rgb16": deep[..., :3], "rgba16": deep}
    for name, pixels in deep.items():
        cv2.imwrite(str(folder / f"{name}.png"), pixels)

    predict(folder)
    for name, pixels in expected.items():
        assert np.array_equal(Image.open(tmp_path / "out" / f"{name}.png"), repeated(pixels)), name
    for name, pixels in deep.items():
        assert np.array_equal(cv2.imread(str(tmp_path / "out" / f"{name}.png"), -1), repeated(pixels)), name
    assert Image.open(tmp_path / "out/rgb.png").info["icc_profile"] == profile


@pytest.mark.parametrize("options", [("--tiling", 64, "--tta"), ("--tiling", "quadrants"), ("--tiling", "none")])
def test_each_tiling_puts_the_picture_together(predict, tmp_path, options):
    predict(save(tmp_path / "a.png", photo(70, 101)), *options)
    assert np.array_equal(Image.open(tmp_path / "out/a.png"), repeated(photo(70, 101)))


def test_an_unreadable_file_is_named_and_loses_no_other(predict, tmp_path, capsys):
    save(tmp_path / "in/sub/z.png", RGB)
    (tmp_path / "in/bad.png").write_text("no")
    with pytest.raises(DataError, match="1 of 2 pictures failed"):
        predict(tmp_path / "in")
    assert "bad.png" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").rglob("*.*")] == ["z.png"]


def test_a_bad_tiling_is_named(predict, tmp_path):
    with pytest.raises(ConfigError, match="tiling=8"):
        predict(save(tmp_path / "a.png", RGB), "--tiling", 8)


def test_no_two_inputs_share_a_result(tmp_path):
    names = ("a.jpg", "a.png", "b/A.png", "a_2.png", "a.labels.png")
    inputs = [save(tmp_path / "in" / name, RGB) for name in names]
    targets = plan([*inputs, inputs[0]], tmp_path / "out")
    assert [target.name for target in targets.values()] == ["a", "a_2", "A_3", "a_2_2", "a.labels_2"]


def test_no_result_can_replace_an_input(tmp_path):
    picture, labels = save(tmp_path / "in/a.jpg", RGB), save(tmp_path / "other/a.labels.png", RGB)
    (tmp_path / "link").symlink_to(picture.parent)
    (tmp_path / "a.png").symlink_to(picture)
    save(tmp_path / "in/sub/b.png", RGB)
    for inputs, out in [
        ([picture], picture.parent),
        ([picture], tmp_path / "link"),
        ([tmp_path / "a.png"], picture.parent),
        ([picture, labels], labels.parent),
        ([picture.parent], picture.parent / "sub"),
    ]:
        with pytest.raises(ConfigError, match="the input"):
            plan(inputs, out)


def test_missing_and_empty_inputs_are_named(tmp_path):
    with pytest.raises(MissingFileError, match="gone.png"):
        plan([tmp_path / "gone.png"], tmp_path / "out")
    with pytest.raises(DataError, match="holds no pictures"):
        plan([tmp_path], tmp_path / "out")
