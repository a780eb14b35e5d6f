"""Convolution, BatchNorm and activation for inference on oneDNN. Nothing is cached, so nothing can go stale."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .conv import conv2d, runs_on_onednn
from .modes import is_autocasting, is_traced


class Statistics(NamedTuple):
    mean: Tensor
    variance: Tensor
    weight: Tensor
    bias: Tensor
    eps: float


def is_onednn_inference(x: Tensor) -> bool:
    """Whether the caller has switched gradients off and `x` can go to oneDNN's fused float32 operators."""
    if is_traced() or torch.is_grad_enabled() or not runs_on_onednn(x) or is_autocasting(x):
        return False
    return x.dtype == torch.float32 and x.dim() == 4 and x.numel() > 0


def folded_conv2d(
    x: Tensor, kernel: Tensor, norm: Statistics, stride: int, groups: int, activation: str, scalars: tuple[float, ...]
) -> Tensor:
    """activation(batch_norm(conv2d(x, kernel)), *scalars), in one pass over the map."""
    scale = norm.weight * (norm.variance + norm.eps).rsqrt_()
    # oneDNN wants a channels-last kernel, so scaling it costs no pass of its own.
    folded = torch.mul(kernel, scale.view(-1, 1, 1, 1), out=torch.empty_like(kernel, memory_format=torch.channels_last))
    bias = torch.addcmul(norm.bias, norm.mean, scale, value=-1)
    return conv2d(x, folded, bias, stride, groups, activation, scalars)


def few_pixel_conv2d(x: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """F.conv2d(x, kernel, stride=stride, padding=size // 2), for an output with fewer pixels than channels.

    oneDNN rearranges its kernel at every call, which then takes longer than the arithmetic. So the operands change
    places: the kernel is read where it lies, as a map, and the image's patches are the filters.
    """
    channels, size = len(kernel), kernel.shape[-1]
    if len(x) == 1 and max(x.shape[2:]) <= stride:  # One pixel: PyTorch runs a matrix-vector product.
        return F.conv2d(x.contiguous(), kernel, None, stride, size // 2)
    patches = F.pad(x, [size // 2] * 4).unfold(2, size, stride).unfold(3, size, stride).permute(0, 2, 3, 1, 4, 5)
    n, height, width = patches.shape[:3]
    filters = patches.contiguous().view(n * height * width, -1, 1, 1)
    y = conv2d(kernel.reshape(1, channels, 1, -1).permute(0, 3, 1, 2), filters)  # (1, pixels, channels, 1)
    return y.view(n, height, width, channels).permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
