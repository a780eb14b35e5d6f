"""Gradients of F.conv2d(x, kernel, padding=3, groups=channels), for a 7×7 kernel."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from .conv import conv2d
from .onednn import HAS_AVX512, runs_on_onednn
from .trained_conv import plain_input_gradient

REACH = 3  # Of the kernel.


def depthwise_input_gradient(grad: Tensor, x: Tensor, kernel: Tensor) -> Tensor:
    if HAS_AVX512 and runs_on_onednn(x):  # With only AVX2, the forward kernel is the slower one.
        return conv2d(grad, kernel.flip(2, 3), groups=len(kernel))
    return plain_input_gradient(x, kernel, grad, 1, len(kernel))


def depthwise_kernel_gradient(grad: Tensor, x: Tensor, kernel: Tensor) -> Tensor:
    """oneDNN's fast kernel takes at most three columns, so it gets the outer ones with a shifted map."""
    channels = len(kernel)

    def columns(x: Tensor, count: int, padding: int) -> Tensor:
        return conv2d_weight(x, (channels, 1, 7, count), grad, padding=(REACH, padding), groups=channels)

    if not runs_on_onednn(x):
        return columns(x, 7, REACH)
    padded = F.pad(x, (REACH, REACH))
    return torch.cat([columns(padded[..., :-5], 2, 0), columns(x, 3, 1), columns(padded[..., 5:], 2, 0)], 3)
