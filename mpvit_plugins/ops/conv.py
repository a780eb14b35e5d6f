"""Convolution with its activation, through oneDNN where that applies."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .modes import is_autocasting, is_traced, needs_grad

_HAS_ONEDNN = torch.backends.mkldnn.is_available()

# oneDNN's name -> the plain function, given a fresh tensor and the activation's scalars.
_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "none": lambda x: x,
    "gelu": F.gelu,
    "hardswish": lambda x: F.hardswish(x, inplace=True),
    "leaky_relu": F.leaky_relu_,
    "relu": F.relu_,
    "swish": lambda x: F.silu(x, inplace=True),
}


def runs_on_onednn(x: Tensor) -> bool:
    """Whether convolutions of `x` go to oneDNN, which can be three times as fast as the CPU's matrix product."""
    if not _HAS_ONEDNN or x.device.type != "cpu" or x.dtype not in (torch.float32, torch.bfloat16):
        return False
    return is_traced() or torch._C._get_mkldnn_enabled()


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
    padding = [int(side) // 2 for side in weight.shape[2:]]
    if _can_fuse(x, weight, bias):
        algorithm = "none" if activation == "gelu" else ""
        return torch.ops.mkldnn._convolution_pointwise(
            x, weight, bias, padding, [stride] * 2, [1, 1], groups, activation, list(scalars), algorithm
        )
    return _ACTIVATIONS[activation](F.conv2d(x, weight, bias, stride, padding, 1, groups), *scalars)


def _can_fuse(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    if is_traced() or needs_grad(x, weight, bias) or is_autocasting(x):
        return False
    return runs_on_onednn(x) and x.dtype == weight.dtype == torch.float32 and x.dim() == 4 and x.numel() > 0
