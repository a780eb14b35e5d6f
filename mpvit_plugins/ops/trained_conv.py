"""Dense convolution with gradients on a CPU, where Winograd's form or matrix products beat PyTorch's own."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from .cpu import HAS_AVX512, HAS_SLOW_PRODUCTS
from .kernel_gradient import kernel_gradient
from .layout import in_layout
from .modes import is_single, is_transformed, needs_grad, without_autocast
from .onednn import is_eager_float32
from .thread_products import linear_by_rows
from .winograd import WinogradConv, suits_winograd

_FEWEST_CHANNELS = 16  # Below this, copying the patches costs more than it saves.


def trains_faster(x: Tensor, weight: Tensor, stride: int, groups: int) -> bool:
    """Whether `trained_conv2d` takes these and is the faster way."""
    if not is_eager_float32(x, weight) or groups != 1:
        return False
    _, channels, height, width = weight.shape
    if width > 1 and is_transformed():
        return False
    is_square = height == width and width % 2 == 1 and (width > 1 or stride == 1)
    onednn_wins = HAS_AVX512 if width > 1 else HAS_SLOW_PRODUCTS
    by_products = not onednn_wins and needs_grad(weight) and is_square and channels >= _FEWEST_CHANNELS
    return by_products or suits_winograd(x, weight, stride, groups)


def outweighs_map(weight: Tensor, x: Tensor) -> bool:
    """Map and kernel need one layout. The CPU is slow to rearrange either, so the smaller one should give way."""
    return weight.numel() >= 2 * x.numel()


def plain_input_gradient(x: Tensor, weight: Tensor, grad: Tensor, stride: int, groups: int) -> Tensor:
    """`torch.nn.grad.conv2d_input` with padding=kernel // 2, but without filling a stand-in for x."""
    geometry = [stride, stride], [weight.shape[2] // 2] * 2, [1, 1], False, [0, 0], groups
    return torch.ops.aten.convolution_backward(grad, x, weight, None, *geometry, [True, False, False])[0]


def trained_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """F.conv2d(x, weight, bias, stride, padding=kernel // 2)"""
    if weight.shape[2] == stride == 1:
        pixels = in_layout(x, torch.channels_last).permute(0, 2, 3, 1).contiguous()
        return linear_by_rows(pixels, weight.flatten(1), bias).permute(0, 3, 1, 2)
    return _WithGradients.apply(x, weight, bias, stride)


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        ctx.stride = stride
        ctx.save_for_backward(x, weight)
        if suits_winograd(x, weight, stride, 1):
            return WinogradConv(weight, x.shape)(x, bias).detach()  # Autograd forbids writing into a view made here.
        y = F.conv2d(_in_cheaper_layout(x, weight), weight, bias, stride, weight.shape[2] // 2)
        return y.contiguous(memory_format=torch.channels_last)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias, _ = ctx.needs_input_grad
        with without_autocast(grad):
            return (
                _input_gradient(x, weight, grad, ctx.stride) if wants_x else None,
                _weight_gradient(x, weight, grad, ctx.stride) if wants_weight else None,
                grad.sum((0, 2, 3)) if wants_bias else None,
                None,
            )


def _in_cheaper_layout(x: Tensor, weight: Tensor) -> Tensor:
    return x.contiguous() if outweighs_map(weight, x) else x


def _input_gradient(x: Tensor, weight: Tensor, grad: Tensor, stride: int) -> Tensor:
    if is_single(grad) and suits_winograd(grad, weight.transpose(0, 1), stride, 1):
        return _WithGradients.apply(grad, weight.flip(2, 3).transpose(0, 1), None, 1)
    return plain_input_gradient(_in_cheaper_layout(x, weight), weight, grad, stride, 1)


def _weight_gradient(x: Tensor, weight: Tensor, grad: Tensor, stride: int) -> Tensor:
    if is_single(grad) and not HAS_AVX512:
        return kernel_gradient(x, grad, weight.shape[2], stride)
    maps = x.contiguous(memory_format=torch.channels_last)
    return conv2d_weight(maps, weight.shape, grad, stride, weight.shape[2] // 2)
