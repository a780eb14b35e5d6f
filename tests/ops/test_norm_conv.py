import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.norm_conv import Statistics, few_pixel_conv2d, folded_conv2d

SHAPES = [(1, 1, 1), (1, 4, 1), (3, 5, 2), (2, 1, 7)]


def operands(shape, size, groups=1):
    torch.manual_seed(0)
    return torch.randn(shape[0], 4, *shape[1:]), torch.randn(6, 4 // groups, size, size)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("size", "stride", "groups"), [(1, 1, 1), (3, 1, 2), (7, 2, 1)])
def test_folded_conv2d(shape, size, stride, groups):
    x, kernel = operands(shape, size, groups)
    norm = Statistics(torch.randn(6), torch.rand(6), torch.randn(6), torch.randn(6), 0.01)
    expected = F.batch_norm(F.conv2d(x, kernel, None, stride, size // 2, 1, groups), *norm[:4], eps=0.01)
    actual = folded_conv2d(x, kernel, norm, stride, groups, "leaky_relu", (0.1,))
    torch.testing.assert_close(actual, F.leaky_relu(expected, 0.1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (3, 2), (7, 2)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_few_pixel_conv2d(shape, size, stride, layout):
    x, kernel = (tensor.contiguous(memory_format=layout) for tensor in operands(shape, size))
    torch.testing.assert_close(few_pixel_conv2d(x, kernel, stride), F.conv2d(x, kernel, None, stride, size // 2))
