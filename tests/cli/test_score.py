import json
import math

import numpy as np
import pytest

from mpvit_plugins.errors import DataError, MissingFileError

from ..helpers import mpvit
from ..nlsn_helpers import save


@pytest.fixture
def score(tmp_path):
    save(tmp_path / "hr/a.png", np.full((41, 40, 3), 100, np.uint8))

    def run(name, pixels, *options):
        save(tmp_path / "sr" / name, pixels)
        mpvit("score", tmp_path / "sr", tmp_path / "hr", "--scale", 2, *options)

    return run


@pytest.mark.parametrize(("options", "error"), [((), 219 / 255 * 10), (("--div2k",), 10)])
def test_a_known_error_inside_a_shaved_border(score, capsys, options, error):
    score("ax2.png", np.pad(np.full((36, 36), 110, np.uint8), 2), "--json", *options)
    result = json.loads(capsys.readouterr().out)
    assert result["psnr"] == pytest.approx(20 * math.log10(255 / error))
    assert 0.99 < result["ssim"] < 1 and "shaved" in result["protocol"]


def test_equal_pictures(score, capsys):
    score("a.png", np.full((41, 40, 3), 100, np.uint8))
    assert "PSNR inf dB, SSIM 1.0000 (rounded to 8 bits, BT.601 luma, 2 pixels" in capsys.readouterr().out


def test_a_missing_result_or_one_of_another_size_is_named(score):
    with pytest.raises(MissingFileError, match="hr/a.png' has no partner"):
        score("b.png", np.zeros((40, 40), np.uint8))
    with pytest.raises(DataError, match="sr/a.png' is 20×20"):
        score("a.png", np.zeros((20, 20), np.uint8))
