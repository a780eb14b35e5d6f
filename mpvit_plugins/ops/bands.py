"""Runs a local function of a large map piece by piece."""

from collections.abc import Callable

import torch
from torch import Tensor


def in_bands(function: Callable[[Tensor], Tensor], x: Tensor, stride: int, halo: int, pixels: int) -> Tensor:
    """function(x), computed on about `pixels` input pixels at a time.

    Output row r may read only the input rows within `halo` of `stride` · r, and `halo` is a multiple of `stride`.
    """
    n, _, height, width = x.shape
    if n * height * width <= pixels:
        return function(x)
    images = max(pixels // (height * width), 1)
    count = -(-height // max(pixels // width, 16 * halo, 1))
    rows = -(-height // (count * stride)) * stride
    result = None
    for image in range(0, n, images):
        for top in range(0, height, rows):
            start = max(top - halo, 0)
            band = function(x[image : image + images, :, start : top + rows + halo])
            if result is None:
                shape = n, band.shape[1], -(-height // stride), band.shape[3]
                result = torch.empty(shape, dtype=band.dtype, device=band.device, memory_format=torch.channels_last)
            kept = band[:, :, (top - start) // stride : (top + rows - start) // stride]
            result[image : image + images, :, top // stride : (top + rows) // stride] = kept
    assert result is not None
    return result
