import numpy as np
import pytest
import torch

from mpvit_plugins.errors import DataError
from mpvit_plugins.integrations.magic.pairs import require_set
from mpvit_plugins.ops.bicubic import bicubic
from mpvit_plugins.ops.image_quality import Protocol

from ..nlsn_helpers import photo

BICUBIC = {"Set5": {2: 33.68, 3: 30.40, 4: 28.43}, "Set14": {2: 30.33, 3: 27.63, 4: 26.09}}
SET5_SSIM = {2: 0.930, 3: 0.869, 4: 0.811}


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("name", BICUBIC)
def test_bicubic_gives_the_published_scores_and_the_official_reductions(real_data, name, scale):
    scores = []
    for pair in require_set(real_data / "sr", [name], scale).pairs(scale):
        lr, hr = map(torch.from_numpy, pair.read(scale))
        assert pair.lr and np.array_equal(pair._replace(lr=None).read(scale)[0], lr)
        scores.append(Protocol.for_scale(scale).score(bicubic(lr, *hr.shape[:2]), hr, pair.hr))
    psnr, ssim = np.mean(scores, 0)
    assert psnr == pytest.approx(BICUBIC[name][scale], abs=0.01)
    assert name != "Set5" or ssim == pytest.approx(SET5_SSIM[scale], abs=0.001)


@pytest.mark.parametrize("protocol", [Protocol.for_scale(3), Protocol.for_scale(2, div2k=True), Protocol.for_scale(1)])
def test_equals_mmagic_on_rounded_pictures(protocol):
    from mmagic.evaluation import psnr, ssim

    original = photo(40, 50)
    result = original + np.random.RandomState(0).normal(0, 9, original.shape)
    options = {"crop_border": protocol.shave, "convert_to": "y" if protocol.luma else None}
    expected = [metric(result.round().clip(0, 255), original, **options) for metric in (psnr, ssim)]
    assert protocol.score(torch.tensor(result), torch.tensor(original), "") == pytest.approx(expected, abs=1e-4)


def test_a_picture_too_small_to_score_is_named():
    with pytest.raises(DataError, match="dot.png.*15 pixels"):
        Protocol.for_scale(2).score(torch.zeros(14, 99, 3), torch.zeros(14, 99, 3), "dot.png")


@pytest.mark.parametrize(("size", "target"), [((1, 1), (4, 4)), ((4, 8), (1, 2)), ((9, 6), (3, 2))])
def test_bicubic_keeps_a_flat_colour_at_any_size(size, target):
    colour = torch.tensor([0, 99, 255], dtype=torch.uint8)
    assert torch.equal(bicubic(colour.expand(*size, 3), *target), colour.expand(*target, 3))
