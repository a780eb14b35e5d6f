"""Convolution of a map that is much smaller than the kernel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .conv import conv2d
from .modes import is_traced
from .onednn import HAS_AVX512

_SMALL_KERNEL = 2**18
_SMALL_MAP = 20480  # Up to here, PyTorch keeps one image away from oneDNN.


def is_too_small_for_onednn(x: Tensor) -> bool:
    """Whether PyTorch's own matrix product is the fastest way to convolve `x`, as it is with only AVX2."""
    return not (HAS_AVX512 or is_traced()) and x.is_cpu and _is_one_small_map(x)


def _is_one_small_map(x: Tensor) -> bool:
    return x.shape[0] == 1 and x.numel() <= _SMALL_MAP


def few_pixel_conv2d(x: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """F.conv2d(x, kernel, stride=stride, padding=size // 2), for an output with fewer pixels than channels.

    oneDNN rearranges its kernel at every call, which then takes longer than the arithmetic. So the operands change
    places: the kernel is read where it lies, as a map, and the image's patches are the filters.
    """
    channels, size = len(kernel), kernel.shape[-1]
    is_slight = kernel.numel() <= _SMALL_KERNEL and _is_one_small_map(x)
    if is_slight or (len(x) == 1 and max(x.shape[2:]) <= stride):  # PyTorch's own matrix product starts faster.
        return F.conv2d(x.contiguous(), kernel, None, stride, size // 2)
    patches = F.pad(x, [size // 2] * 4).unfold(2, size, stride).unfold(3, size, stride).permute(0, 2, 3, 1, 4, 5)
    n, height, width = patches.shape[:3]
    filters = patches.contiguous().view(n * height * width, -1, 1, 1)
    y = conv2d(kernel.reshape(1, channels, 1, -1).permute(0, 3, 1, 2), filters)  # (1, pixels, channels, 1)
    return y.view(n, height, width, channels).permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
