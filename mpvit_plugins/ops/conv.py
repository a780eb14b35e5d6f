"""Convolution with its activation, through oneDNN where that applies."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor

from .onednn import can_fuse, fused_conv2d, is_packed_for, packed
from .trained_conv import trained_conv2d, trains_faster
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
        if trains_faster(x, weight, stride, groups):
            return _ACTIVATIONS[activation](trained_conv2d(x, weight, bias, stride), *scalars)
        padding = [int(side) // 2 for side in weight.shape[2:]]
        return _ACTIVATIONS[activation](F.conv2d(x, weight, bias, stride, padding, 1, groups), *scalars)
    if suits_winograd(x, weight, stride, groups):
        return PackedConv(x, weight, bias, stride, groups)(x, activation, scalars)
    return fused_conv2d(x, weight, bias, stride, groups, activation, scalars)


def repeated_conv2d(example: Tensor, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """`conv2d` with this weight and bias, for several inputs like `example`."""
    if can_fuse(example, weight, bias) and suits_winograd(example, weight, 1, 1):
        return partial(WinogradConv(weight, example.shape), bias=bias)
    return partial(conv2d, weight=weight, bias=bias)


class PackedConv:
    """`conv2d` with the kernel prepared once, for inputs that `can_fuse` and that it `suits`."""

    def __init__(self, example: Tensor, weight: Tensor, bias: Tensor | None, stride: int, groups: int) -> None:
        self.bias, self.stride, self.groups = bias, stride, groups
        self.suited_shape = example.shape  # The last one, which needs no second check.
        winograd = suits_winograd(example, weight, stride, groups)
        self.kernel = WinogradConv(weight, example.shape) if winograd else packed(weight, stride, groups, example.shape)

    def suits(self, x: Tensor, weight: Tensor) -> bool:
        """Whether preparing a kernel of this weight's shape for `x` would give the same layout."""
        if x.shape == self.suited_shape:
            return True
        winograd = suits_winograd(x, weight, self.stride, self.groups)
        if isinstance(self.kernel, WinogradConv):
            return winograd and self.kernel.suits(x.shape)
        return not winograd and is_packed_for(self.kernel, self.stride, self.groups, x.shape)

    def __call__(self, x: Tensor, activation: str, scalars: tuple[float, ...]) -> Tensor:
        self.suited_shape = x.shape
        if isinstance(self.kernel, WinogradConv):
            return _ACTIVATIONS[activation](self.kernel(x, self.bias), *scalars)
        return fused_conv2d(x, self.kernel, self.bias, self.stride, self.groups, activation, scalars)
