import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.grad import conv2d_weight

from mpvit_plugins.ops import kernel_gradient as module

SIDES, CHANNELS = st.integers(1, 13), st.integers(1, 5)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.tuples(CHANNELS, CHANNELS, SIDES, SIDES), CHANNELS, st.sampled_from([3, 5]), st.integers(1, 3), SIDES)
def test_equals_the_plain_gradient_however_it_is_cut(shape, out, size, stride, pixels):
    torch.manual_seed(0)
    x, weight = torch.randn(shape, dtype=torch.float64), torch.zeros(out, shape[1], size, size, dtype=torch.float64)
    grad = torch.randn_like(F.conv2d(x, weight, None, stride, size // 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_PATCH_ELEMENTS", 0)
        patch.setattr(module, "_FEWEST_PIXELS", pixels**2)
        result = module.kernel_gradient(x, grad, size, stride)
    torch.testing.assert_close(result, conv2d_weight(x, weight.shape, grad, stride, size // 2))
