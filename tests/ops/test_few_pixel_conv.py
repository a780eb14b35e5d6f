import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.few_pixel_conv import few_pixel_conv2d


@pytest.mark.parametrize("shape", [(1, 4, 1, 1), (1, 4, 4, 1), (3, 4, 5, 2), (2, 4, 1, 7), (1, 600, 6, 7)])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (3, 2), (7, 2)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_equals_the_plain_convolution(shape, size, stride, layout, either_small_map_path, any_thread_count):
    torch.manual_seed(0)
    operands = torch.randn(shape), torch.randn(6, shape[1], size, size) / shape[1]
    x, kernel = (tensor.contiguous(memory_format=layout) for tensor in operands)
    torch.testing.assert_close(few_pixel_conv2d(x, kernel, stride), F.conv2d(x, kernel, None, stride, size // 2))
