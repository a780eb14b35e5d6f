"""Convolution with its activation, through oneDNN where that applies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from .modes import is_transformed, without_autocast
from .onednn import HAS_AVX512, can_fuse, fused_conv2d, is_eager_float32, packed
from .winograd import WinogradConv, suits_winograd

# oneDNN's name -> the plain function, given a fresh tensor and the activation's scalars.
_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "none": lambda x: x,
    "gelu": F.gelu,
    "hardswish": lambda x: F.hardswish(x, inplace=True),
    "leaky_relu": F.leaky_relu_,
    "relu": F.relu_,
    "swish": lambda x: F.silu(x, inplace=True),
}


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    groups: int = 1,
    activation: str = "none",
    scalars: tuple[float, ...] = (),
) -> Tensor:
    """activation(F.conv2d(x, weight, bias, stride, padding=kernel // 2, groups=groups), *scalars)"""
    if not can_fuse(x, weight, bias):
        if is_eager_float32(x, weight) and suits_winograd(x, weight, stride, groups) and not is_transformed():
            return _ACTIVATIONS[activation](_WinogradWithGradients.apply(x, weight, bias), *scalars)
        padding = [int(side) // 2 for side in weight.shape[2:]]
        return _ACTIVATIONS[activation](F.conv2d(x, weight, bias, stride, padding, 1, groups), *scalars)
    if suits_winograd(x, weight, stride, groups):
        return PackedConv(x, weight, bias, stride, groups)(x, activation, scalars)
    return fused_conv2d(x, weight, bias, stride, groups, activation, scalars)


class PackedConv:
    """`conv2d` with the kernel prepared once, for inputs that `can_fuse` and have the shape of `example`."""

    def __init__(self, example: Tensor, weight: Tensor, bias: Tensor | None, stride: int, groups: int) -> None:
        self.bias, self.stride, self.groups = bias, stride, groups
        winograd = suits_winograd(example, weight, stride, groups)
        self.kernel = WinogradConv(weight, example.shape) if winograd else packed(weight, stride, groups, example.shape)

    def __call__(self, x: Tensor, activation: str, scalars: tuple[float, ...]) -> Tensor:
        if isinstance(self.kernel, WinogradConv):
            return _ACTIVATIONS[activation](self.kernel(x, self.bias), *scalars)
        return fused_conv2d(x, self.kernel, self.bias, self.stride, self.groups, activation, scalars)


class _WinogradWithGradients(torch.autograd.Function):
    """The input's gradient is a 3×3 convolution too, with the kernel turned and transposed."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return WinogradConv(weight, x.shape)(x, bias).detach()  # Autograd forbids writing into a view made here.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        is_single = torch._C._has_storage(grad)  # Not the batch of gradients of a vectorised Jacobian.
        # With only AVX2, oneDNN's kernel gradient is up to twice as fast channels first.
        layout = torch.channels_last if HAS_AVX512 else torch.contiguous_format
        maps, grads = (t.contiguous(memory_format=layout) if wants_weight and is_single else t for t in (x, grad))
        convolve = conv2d if is_single else partial(F.conv2d, padding=1)
        with without_autocast(grad):
            return (
                convolve(grad, weight.flip(2, 3).transpose(0, 1)) if wants_x else None,
                conv2d_weight(maps, weight.shape, grads, padding=1) if wants_weight else None,
                grad.sum((0, 2, 3)) if wants_bias else None,
            )
