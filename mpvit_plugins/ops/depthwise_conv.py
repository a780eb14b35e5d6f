"""Depthwise convolution with a wide kernel, whose gradient oneDNN computes slowly."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.grad import conv2d_weight

from .conv import conv2d
from .modes import is_traced, needs_grad
from .onednn import runs_on_onednn

REACH = 3  # Of the 7×7 kernel.


def depthwise_conv2d(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """F.conv2d(x, kernel, bias, padding=3, groups=channels), for a 7×7 kernel."""
    if needs_grad(kernel) and not is_traced() and runs_on_onednn(x):
        return _ByColumns.apply(x, kernel, bias)
    return conv2d(x, kernel, bias, groups=int(x.shape[1]))


class _ByColumns(torch.autograd.Function):
    """oneDNN's fast kernel gradient takes at most three columns, so it gets the outer ones with a shifted map."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, kernel)
        return conv2d(x, kernel, bias, groups=len(kernel))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, kernel = ctx.saved_tensors
        channels, grad = len(kernel), grad.contiguous(memory_format=torch.channels_last)

        def columns(x: Tensor, count: int, padding: int) -> Tensor:
            return conv2d_weight(x, (channels, 1, 7, count), grad, padding=(REACH, padding), groups=channels)

        padded = F.pad(x, (REACH, REACH))
        grad_kernel = torch.cat([columns(padded[..., :-5], 2, 0), columns(x, 3, 1), columns(padded[..., 5:], 2, 0)], 3)
        return conv2d(grad, kernel.flip(2, 3), groups=channels), grad_kernel, grad.sum((0, 2, 3))
