import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.trained_conv import trained_conv2d

from ..helpers import relative_error


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (3, 2), (7, 2)])
@pytest.mark.parametrize("shape", [(2, 16, 11, 14), (3, 32, 1, 2)], ids=str)
def test_outputs_and_first_second_and_batched_gradients_equal_the_plain_ones(shape, size, stride, layout):
    x, weight = torch.randn(shape).contiguous(memory_format=layout), torch.randn(24, shape[1], size, size)
    leaves, results = [tensor.requires_grad_() for tensor in (x, weight, torch.randn(24))], []
    outputs = trained_conv2d(*leaves, stride), F.conv2d(*leaves, stride, size // 2)
    grads = torch.randn(2, *outputs[1].shape)
    for y in outputs:
        batched = torch.autograd.grad(y, leaves, grads, retain_graph=True, is_grads_batched=True)
        first = torch.autograd.grad(y.square().mean(), leaves, create_graph=True)
        results.append([y, *batched, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), leaves)])
    assert max(map(relative_error, *results)) < 1e-5


@pytest.mark.parametrize("side", [5, 96])
def test_a_norm_before_it_gets_batched_gradients_right(side):
    x, weight = torch.randn(1, 32, side, side, requires_grad=True), torch.randn(24, 32, 1, 1)
    y, grads = F.silu(torch.nn.BatchNorm2d(32).eval()(x)), torch.randn(2, 1, 24, side, side)
    results = (
        torch.autograd.grad(z, x, grads, retain_graph=True, is_grads_batched=True)[0]
        for z in (trained_conv2d(y, weight, None, 1), F.conv2d(y, weight))
    )
    assert relative_error(*results) < 1e-5
