"""The gradient of a convolution's kernel as matrix products. With only AVX2, oneDNN's takes 2 to 20 times as long."""

from functools import reduce

import torch.nn.functional as F
from torch import Tensor

from .thread_products import summed_over_rows

_PATCH_ELEMENTS = 2**21  # At a time. More would leave the cache and fault in new pages.
_FEWEST_PIXELS = 1024  # At a time, to pay for adding up the kernels.


def kernel_gradient(x: Tensor, grad: Tensor, size: int, stride: int) -> Tensor:
    """torch.nn.grad.conv2d_weight(x, (out, in, size, size), grad, stride, padding=size // 2), for an odd size."""
    if stride == 1 and grad.shape[1] < x.shape[1]:  # Cut the patches from the narrower map.
        return _patch_products(grad, x, size, 1).flip(1, 2).permute(3, 0, 1, 2).contiguous()
    return _patch_products(x, grad, size, stride).permute(0, 3, 1, 2).contiguous()


def _patch_products(x: Tensor, y: Tensor, size: int, stride: int) -> Tensor:
    """(y's channels, size, size, x's channels): the sum of each pixel of `y` times its patch of `x`."""
    patches = F.pad(x, [size // 2] * 4).unfold(2, size, stride).unfold(3, size, stride).permute(0, 2, 3, 4, 5, 1)
    _, height, width, *patch = patches.shape
    rows = max(max(_PATCH_ELEMENTS // patches.shape[3:].numel(), _FEWEST_PIXELS) // width, 1)
    pixels, bands = (
        [band for images in maps.split(max(rows // height, 1)) for band in images.split(rows, 1)]
        for maps in (y.permute(0, 2, 3, 1), patches)
    )
    products = (
        summed_over_rows(a.flatten(0, 2), b.flatten(3).flatten(0, 2)) for a, b in zip(pixels, bands, strict=True)
    )
    return reduce(Tensor.add_, products).view(-1, *patch)
