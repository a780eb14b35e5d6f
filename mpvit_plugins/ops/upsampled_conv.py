"""A 3×3 convolution of an upsampled map, done at the low resolution."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .conv import conv2d

_BAND = 128  # Output rows per matrix product. The matrix is banded, so this keeps the cost linear in the size.


def upsampled_conv(x: Tensor, weight: Tensor, size: tuple[int, int], align_corners: bool) -> Tensor:
    """F.conv2d(F.interpolate(x, size, mode="bilinear", align_corners=align_corners), weight, padding=1)

    Both steps are linear. So mix the channels for each of the nine taps first, then upsample and shift each result.
    """
    n, _, height, width = x.shape
    if 2 * height * width > size[0] * size[1]:  # Nothing to gain.
        same = (height, width) == size
        return conv2d(x if same else F.interpolate(x, size, mode="bilinear", align_corners=align_corners), weight)
    out = len(weight)
    rows = []
    for kernel_row in weight.permute(2, 3, 0, 1).flatten(1, 2):  # (3 · out, in)
        taps = conv2d(x, kernel_row[:, :, None, None]).permute(0, 2, 3, 1)
        rows.append(_spread(taps.reshape(n * height, width * 3, out), size[1], align_corners))
    summed = _spread(torch.stack(rows, 1).view(n, height * 3, size[1] * out), size[0], align_corners)
    return summed.view(n, *size, out).permute(0, 3, 1, 2)


def _spread(taps: Tensor, size: int, align_corners: bool) -> Tensor:
    """(B, length · 3, K) -> (B, size, K): the sum of the three taps, each upsampled and shifted by its offset."""
    length = taps.shape[1] // 3
    identity = torch.eye(length, dtype=torch.promote_types(taps.dtype, torch.float32), device=taps.device)
    upsample = F.interpolate(identity[None], size, mode="linear", align_corners=align_corners)[0]
    matrix = F.pad(upsample, (1, 1)).unfold(1, 3, 1).transpose(0, 1).reshape(size, length * 3).to(taps.dtype)
    bands = []
    for start in range(0, size, _BAND):
        first = 3 * max((start - 1) * length // size - 2, 0)
        last = 3 * min((start + _BAND + 1) * length // size + 3, length)
        band = matrix[start : start + _BAND, first:last]
        bands.append(torch.bmm(band.expand(len(taps), -1, -1), taps if size <= _BAND else taps[:, first:last]))
    return bands[0] if len(bands) == 1 else torch.cat(bands, 1)
