import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mpvit_plugins.ops.upsampled_conv import add_upsampled_conv

sides = st.tuples(st.integers(1, 40), st.integers(1, 40))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(sides, st.tuples(st.integers(1, 420), st.integers(1, 60)), st.booleans(), st.integers(1, 9))
@example((150, 2), (300, 400), True, 7)
@example((2, 150), (9, 300), False, 1)
@example((300, 1), (270, 30), False, 2)
@example((40, 1), (3, 60), False, 2)
def test_equals_upsampling_then_convolving(source, size, align_corners, rows_at_once):
    x, weight = torch.randn(2, 3, *source, dtype=torch.float64), torch.randn(2, 3, 3, 3, dtype=torch.float64)
    expected = F.conv2d(F.interpolate(x, size, mode="bilinear", align_corners=align_corners), weight, padding=1)
    total = torch.randn_like(expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mpvit_plugins.ops.upsampled_conv._CPU_ELEMENTS", 0)
        patch.setattr("mpvit_plugins.ops.upsampled_conv._FEWEST_ROWS", rows_at_once)
        for trains in False, True:
            actual = add_upsampled_conv(total.clone(), x.requires_grad_(trains), weight, align_corners)
            torch.testing.assert_close(actual, total + expected)


def test_gradients():
    shapes = (2, 2, 5, 7), (2, 2, 2, 3), (2, 2, 3, 3)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(lambda total, *rest: add_upsampled_conv(total.clone(), *rest, False), inputs)
