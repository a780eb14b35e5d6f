import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.depthwise_conv import depthwise_conv2d

from ..helpers import relative_error


@pytest.mark.parametrize("shape", [(1, 8, 1, 1), (2, 24, 2, 9), (3, 8, 11, 1), (2, 40, 13, 17)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_outputs_and_gradients_equal_the_plain_convolution(shape, dtype, tolerance):
    torch.manual_seed(0)
    x, grad = (torch.randn(shape).contiguous(memory_format=torch.channels_last) for _ in range(2))
    inputs = [tensor.requires_grad_() for tensor in (x, torch.randn(shape[1], 1, 7, 7), torch.randn(shape[1]))]
    outputs = depthwise_conv2d(*(t.to(dtype) for t in inputs)).float(), F.conv2d(*inputs, padding=3, groups=shape[1])
    for ours, plain in zip(*([y, *torch.autograd.grad(y, inputs, grad)] for y in outputs), strict=True):
        assert relative_error(ours, plain) < tolerance
