import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.depthwise_gradients import depthwise_input_gradient, depthwise_kernel_gradient

from ..helpers import relative_error


@pytest.mark.parametrize("avx512", [False, True])
@pytest.mark.parametrize("shape", [(1, 8, 1, 1), (2, 24, 2, 9), (3, 8, 11, 1), (2, 40, 13, 17)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_equal_those_of_the_plain_convolution(shape, dtype, tolerance, avx512, monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.depthwise_gradients.HAS_AVX512", avx512)
    x, grad = (torch.randn(shape).contiguous(memory_format=torch.channels_last) for _ in range(2))
    leaves = x.requires_grad_(), torch.randn(shape[1], 1, 7, 7, requires_grad=True)
    expected = torch.autograd.grad(F.conv2d(*leaves, padding=3, groups=shape[1]), leaves, grad)
    operands = [tensor.detach().to(dtype) for tensor in (grad, *leaves)]
    actual = depthwise_input_gradient(*operands), depthwise_kernel_gradient(*operands)
    assert max(map(relative_error, actual, expected)) < tolerance
