"""Gradients of F.conv2d(x, kernel, padding=3, groups=channels), for a 7×7 kernel."""

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

from .conv import conv2d
from .cpu import HAS_AVX512
from .onednn import runs_on_onednn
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
    left, right = (columns(_shifted(x, step), 2, 0) for step in (REACH, 1 - REACH))
    return torch.cat([left, columns(x, 3, 1), right], 3)


def _shifted(x: Tensor, step: int) -> Tensor:
    """`x` moved right by `step` columns, in a map one column wider."""
    n, channels, height, width = x.shape
    y = x.new_empty(n, height, width + 1, channels).permute(0, 3, 1, 2)
    start, stop = min(max(step, 0), width + 1), min(max(width + step, 0), width + 1)
    y[..., :start], y[..., start:stop], y[..., stop:] = 0, x[..., start - step : stop - step], 0
    return y
