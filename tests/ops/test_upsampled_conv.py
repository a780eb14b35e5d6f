import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mpvit_plugins.ops.upsampled_conv import upsampled_conv

sides = st.tuples(st.integers(1, 40), st.integers(1, 40))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(sides, st.tuples(st.integers(1, 420), st.integers(1, 60)), st.booleans())
@example((150, 2), (300, 400), True)
@example((300, 1), (270, 30), False)
def test_equals_upsampling_then_convolving(source, size, align_corners):
    x, weight = torch.randn(2, 3, *source, dtype=torch.float64), torch.randn(2, 3, 3, 3, dtype=torch.float64)
    expected = F.conv2d(F.interpolate(x, size, mode="bilinear", align_corners=align_corners), weight, padding=1)
    torch.testing.assert_close(upsampled_conv(x, weight, size, align_corners), expected)


def test_gradients():
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 2, 2, 3), (2, 2, 3, 3)]]
    assert torch.autograd.gradcheck(lambda x, weight: upsampled_conv(x, weight, (5, 7), False), inputs)
