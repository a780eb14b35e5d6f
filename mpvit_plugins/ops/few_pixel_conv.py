"""Convolution of a map that is much smaller than the kernel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .conv import conv2d
from .cpu import HAS_SLOW_PRODUCTS, IS_AMD
from .modes import is_traced
from .thread_products import linear_by_outputs

_WIDE, _AWKWARD_PIXELS = 512, range(2, 16)  # On AMD's CPUs, `few_pixel_conv2d` is faster for such maps.
_SMALL_KERNEL = 2**18
_SMALL_MAP = 20480  # Up to here, PyTorch keeps one image away from oneDNN.


def is_too_small_for_onednn(x: Tensor) -> bool:
    """Whether PyTorch's own matrix product is the fastest way to convolve `x`."""
    if HAS_SLOW_PRODUCTS or is_traced() or not (x.is_cpu and _is_one_small_map(x)):
        return False
    is_awkward = IS_AMD and x.shape[1] >= _WIDE and x.shape[2:].numel() in _AWKWARD_PIXELS
    return not is_awkward or torch.is_grad_enabled()


def has_few_pixels(x: Tensor, kernel: Tensor, stride: int, groups: int) -> bool:
    """Whether the kernel outweighs the output so far that packing it, and checking the packed copy, would not pay."""
    ratio = 4 if HAS_SLOW_PRODUCTS or groups > 1 else 1.5
    return ratio * (x.numel() // (x.shape[1] * stride**2)) <= len(kernel)


def _is_one_small_map(x: Tensor) -> bool:
    return x.shape[0] == 1 and x.numel() <= _SMALL_MAP


def few_pixel_conv2d(x: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """F.conv2d(x, kernel, stride=stride, padding=size // 2), for an output with fewer pixels than channels.

    oneDNN rearranges its kernel at every call, which then takes longer than the arithmetic. So the kernel is read
    where it lies, and multiplied with the image's patches.
    """
    is_slight = kernel.numel() <= _SMALL_KERNEL and _is_one_small_map(x)
    is_one_pixel = len(x) == 1 and max(x.shape[2:]) <= stride
    if is_slight or (HAS_SLOW_PRODUCTS and is_one_pixel):  # PyTorch's own matrix product starts faster.
        return F.conv2d(x.contiguous(), kernel, None, stride, kernel.shape[3] // 2)
    patches = _patches(x, kernel.shape[3], stride)
    pixels, rows = patches.flatten(0, 2), kernel.flatten(1)
    if HAS_SLOW_PRODUCTS:  # The kernel as the map, and the patches as filters.
        y = conv2d(rows[None, :, None].permute(0, 3, 1, 2), pixels[:, :, None, None])[0, :, :, 0]
    else:
        y = linear_by_outputs(pixels, rows)
    return y.contiguous().view(*patches.shape[:3], -1).permute(0, 3, 1, 2)


def _patches(x: Tensor, size: int, stride: int) -> Tensor:
    """(N, H, W, channels · size · size). Copying whole pixels and then shuffling is faster than one strided copy."""
    if size == 1:
        return x[:, :, ::stride, ::stride].permute(0, 2, 3, 1).contiguous()
    windows = F.pad(x, [size // 2] * 4).unfold(2, size, stride).unfold(3, size, stride)
    by_tap = windows.permute(0, 2, 3, 4, 5, 1).flatten(3).permute(0, 3, 1, 2)
    return F.channel_shuffle(by_tap, size**2).permute(0, 2, 3, 1).contiguous()
