"""MATLAB's `imresize`, with which the super-resolution benchmarks were made."""

import torch
from torch import Tensor


def bicubic(picture: Tensor, height: int, width: int) -> Tensor:
    """Resizes a uint8 (H, W, C) picture: antialiased, mirrored at the border, and rounded after each of two passes."""
    return _resize_rows(_resize_rows(picture, height).transpose(0, 1).contiguous(), width).transpose(0, 1).contiguous()


def _resize_rows(picture: Tensor, size: int) -> Tensor:
    rows = len(picture)
    scale = size / rows
    shrink = min(scale, 1.0)
    centres = torch.arange(1, size + 1, dtype=torch.float64) / scale + 0.5 * (1 - 1 / scale)  # Counted from 1.
    taps = (centres - 2 / shrink).floor()[:, None] + torch.arange(1, round(4 / shrink) + 2)
    weights = shrink * _cubic(shrink * (centres[:, None] - taps))
    weights /= weights.sum(1, keepdim=True)
    sources = (taps.long() - 1) % (2 * rows)
    sources = torch.minimum(sources, 2 * rows - 1 - sources)
    result = picture.new_empty(size, *picture.shape[1:])
    step = max(1, 2**16 // picture[0].numel())  # Rows whose sums stay in the cache.
    for part, part_sources, part_weights in zip(*(t.split(step) for t in (result, sources, weights)), strict=True):
        total = torch.zeros(part.shape, dtype=torch.float64)
        for source, weight in zip(part_sources.T, part_weights.T, strict=True):
            total += picture.index_select(0, source).double().mul_(weight[:, None, None])
        part.copy_(total.add_(0.5).floor_().clamp_(0, 255))
    return result


def _cubic(x: Tensor) -> Tensor:
    x = x.abs()
    return (1.5 * x**3 - 2.5 * x**2 + 1) * (x <= 1) + (-0.5 * x**3 + 2.5 * x**2 - 4 * x + 2) * ((x > 1) & (x <= 2))
