"""EDSR's upsampler and last convolution. Nothing between them is non-linear, so they collapse into one."""

from collections.abc import Callable, Sequence
from math import isqrt

import torch
import torch.nn.functional as F
from torch import Tensor

from .conv import conv2d
from .modes import is_traced, without_autocast

Conv = tuple[Tensor, Tensor]  # A 3×3 weight and its bias.
Side = Callable[[Tensor, int], Tensor]  # A view of a map's outermost rows or columns.

_SMALLEST_SIDE = 32  # Below it, folding and the borders cost more than they save.
_REACH = 3  # Rows of each stage's input that the border depends on.
_SIDES: tuple[Side, ...] = (
    lambda x, depth: x[:, :, :depth],
    lambda x, depth: x[:, :, -depth:],
    lambda x, depth: x[..., :depth],
    lambda x, depth: x[..., -depth:],
)


def upsample(x: Tensor, stages: Sequence[Conv], last: Conv) -> Tensor:
    """conv(pixel_shuffle(conv(… pixel_shuffle(conv(x))))), for the factors (), (2,), (3,) or (2, 2)."""
    if not stages or is_traced() or min(x.shape[2:]) < _SMALLEST_SIDE:
        return _stage_by_stage(x, stages, last)
    folded = last
    with without_autocast(x):
        for stage in reversed(stages):
            folded = _fold(stage, folded)
    result = conv2d(x, *folded)
    for weight, _ in stages:
        result = F.pixel_shuffle(result, _factor(weight))
    # The zero padding between the stages is not folded, and reaches this far into the result.
    rim = 2 ** len(stages) - 1
    for side in _SIDES:
        side(result, rim).copy_(side(_stage_by_stage(x, stages, last, side), rim))
    return result


def _stage_by_stage(x: Tensor, stages: Sequence[Conv], last: Conv, side: Side | None = None) -> Tensor:
    for weight, bias in stages:
        x = side(x, _REACH).contiguous(memory_format=torch.channels_last) if side else x
        x = F.pixel_shuffle(conv2d(x, weight, bias), _factor(weight))
    return conv2d(x, *last)


def _fold(first: Conv, second: Conv) -> Conv:
    """The 5×5 convolution that, shuffled, equals second(pixel_shuffle(first(x))) away from the border."""
    (weight, bias), (outer, outer_bias) = first, second
    factor, radius = _factor(weight), outer.shape[2] // 2
    # `second` as it sees the 3×3 unshuffled pixels, from each position inside the middle one.
    margins = [(factor + place - radius, 2 * factor - 1 - place - radius) for place in range(factor)]
    placed = torch.stack([F.pad(outer, (*columns, *rows)) for rows in margins for columns in margins], 1)
    unshuffled = F.pixel_unshuffle(placed.flatten(0, 1), factor)
    biases = (unshuffled.sum((2, 3)) @ bias).view(len(outer), -1) + outer_bias[:, None]
    return F.conv_transpose2d(unshuffled, weight), biases.flatten()


def _factor(weight: Tensor) -> int:
    return isqrt(int(weight.shape[0] // weight.shape[1]))
