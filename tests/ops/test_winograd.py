import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from mpvit_plugins.ops import winograd
from mpvit_plugins.ops.conv import conv2d

from ..helpers import relative_error


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 6), st.integers(1, 23), st.integers(1, 23), st.integers(1, 40), st.integers(1, 5), st.booleans())
def test_equals_the_plain_convolution_however_it_is_cut(n, height, width, tiles, channels_at_once, channels_last):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(n, 3, height, width), torch.randn(5, 3, 3, 3), torch.randn(5)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    with pytest.MonkeyPatch.context() as patch:
        for name, value in dict(_BAND=0, _FEWEST_TILES=tiles, _KERNEL=36 * 3 * channels_at_once).items():
            patch.setattr(winograd, name, value)
        result = winograd.WinogradConv(weight, x.shape)(x, bias)
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert relative_error(result, F.conv2d(x, weight, bias, padding=1)) < 1e-5


def test_conv2d_uses_it_for_wide_layers_with_little_rounding():
    torch.manual_seed(0)
    x, weight = torch.randn(1, 256, 35, 61), torch.randn(64, 256, 3, 3)
    result = conv2d(x, weight, activation="relu")
    assert torch.equal(result, winograd.WinogradConv(weight, x.shape)(x, None).relu())
    assert relative_error(result.double(), F.conv2d(x.double(), weight.double(), padding=1).relu()) < 3e-6
