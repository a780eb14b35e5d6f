"""A 3×3 convolution of an upsampled map, done at the low resolution."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from .conv import conv2d
from .layout import in_layout
from .modes import may_overwrite

_BAND, _CPU_BAND = 128, 32  # Outputs per matrix product. The matrix is banded, so this keeps the cost linear.
_CPU_ELEMENTS = 2**22  # Of taps at a time. More would leave the cache and fault in new pages.
_FEWEST_ROWS = 4  # At a time.


def add_upsampled_conv(total: Tensor, x: Tensor, weight: Tensor, align_corners: bool) -> Tensor:
    """total + F.conv2d(F.interpolate(x, total's size, mode="bilinear"), weight, padding=1). It may write into `total`.

    Both steps are linear. So mix the channels for each of the nine taps first, then upsample and shift each result.
    """
    (n, out, *size), (height, width) = total.shape, x.shape[2:]
    if 2 * height * width > size[0] * size[1]:  # Nothing to gain.
        same = [height, width] == size
        x = x if same else F.interpolate(x, size, mode="bilinear", align_corners=align_corners)
        return conv2d(x, weight).add_(total)
    down, across = (_spreading(old, new, total, align_corners) for old, new in zip((height, width), size, strict=True))
    kernel_rows = weight.permute(2, 3, 0, 1).reshape(3, 3 * out, -1, 1, 1)
    if x.is_cpu and may_overwrite(total, x, weight):
        return _streamed(in_layout(total, torch.channels_last), x, kernel_rows, down, across)
    rows = torch.stack([_spread(across, _taps(x, kernel_row)) for kernel_row in kernel_rows], 1)
    return _spread(down, rows.view(n, height * 3, size[1] * out)).view(n, *size, out).permute(0, 3, 1, 2) + total


def _streamed(total: Tensor, x: Tensor, kernel_rows: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Adds the part of a few rows of `x` at a time."""
    (_, out, size, width), height = total.shape, x.shape[2]
    step = max(_CPU_ELEMENTS // (3 * width * out), _FEWEST_ROWS)
    for image, pixels in zip(x.unsqueeze(1), total.permute(0, 2, 3, 1), strict=True):
        for top in range(0, height, step):
            part = image[:, :, top : top + step]
            rows = total.new_empty(part.shape[2], 3, width, out)
            for kernel_row, row in zip(kernel_rows, rows.unbind(1), strict=True):
                taps = _taps(part, kernel_row)
                for outputs, inputs in _bands(across, _CPU_BAND):
                    row[:, outputs].baddbmm_(across[outputs, inputs].expand(len(row), -1, -1), taps[:, inputs], beta=0)
            matrix = down[:, 3 * top : 3 * (top + step)]
            reached = matrix.any(1).nonzero()
            if len(reached):  # A map that shrinks along this axis has rows that nothing reads.
                outputs = slice(int(reached[0]), int(reached[-1]) + 1)
                pixels.view(size, -1)[outputs].addmm_(matrix[outputs], rows.view(-1, width * out))
    return total


def _taps(x: Tensor, kernel_row: Tensor) -> Tensor:
    """(N · H, W · 3, out): each pixel times each of three taps."""
    return conv2d(x, kernel_row).permute(0, 2, 3, 1).reshape(len(x) * x.shape[2], x.shape[3] * 3, len(kernel_row) // 3)


def _spreading(length: int, size: int, like: Tensor, align_corners: bool) -> Tensor:
    """(size, length · 3): sums three taps along one axis, each upsampled and shifted by its offset."""
    identity = torch.eye(length, dtype=torch.promote_types(like.dtype, torch.float32), device=like.device)
    upsample = F.interpolate(identity[None], size, mode="linear", align_corners=align_corners)[0]
    return F.pad(upsample, (1, 1)).unfold(1, 3, 1).transpose(0, 1).reshape(size, length * 3).to(like.dtype)


def _spread(matrix: Tensor, taps: Tensor) -> Tensor:
    """matrix @ taps"""
    if len(matrix) <= _BAND:
        return torch.bmm(matrix.expand(len(taps), -1, -1), taps)
    bands = _bands(matrix, _BAND)
    return torch.cat([torch.bmm(matrix[band].expand(len(taps), -1, -1), taps[:, band[1]]) for band in bands], 1)


def _bands(matrix: Tensor, step: int) -> Iterator[tuple[slice, slice]]:
    """Rows and columns that hold all of a spreading matrix's values."""
    size, length = len(matrix), matrix.shape[1] // 3
    for start in range(0, size, step):
        first = max((start - 1) * length // size - 2, 0)
        last = min((start + step + 1) * length // size + 3, length)
        yield slice(start, start + step), slice(3 * first, 3 * last)
