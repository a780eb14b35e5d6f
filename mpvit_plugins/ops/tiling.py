"""Ways to run an image-to-image network on a picture: in tiles, in quadrants, or eight times over."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from math import ceil

import torch
from torch import Tensor

Restorer = Callable[[Tensor], Tensor]  # (N, C, H, W) -> (N, C, scale · H, scale · W)

TILE = 320
OVERLAP = 32
_QUADRANT_OVERLAP = 10
_QUADRANT_PIXELS = 120_000


def tiled_bands(restore: Restorer, x: Tensor, scale: int, tile: int = TILE) -> Iterator[Tensor]:
    """The result from top to bottom, in bands, from tiles of at most `tile`² pixels that fade into each other."""

    def band(rows: slice) -> Tensor:
        tiles = (restore(x[:, :, rows, columns]) for columns in _spans(x.shape[3], tile))
        return torch.cat(list(_cross_faded(tiles, 3, scale * OVERLAP)), 3)

    return _cross_faded(map(band, _spans(x.shape[2], tile)), 2, scale * OVERLAP)


def _spans(size: int, tile: int) -> list[slice]:
    """Even parts, each sharing OVERLAP with the next."""
    count = max(1, ceil((size - OVERLAP) / (tile - OVERLAP)))
    starts = [index * (size - OVERLAP) // count for index in range(count + 1)]
    return [slice(start, end + OVERLAP) for start, end in pairwise(starts)]


def _cross_faded(parts: Iterable[Tensor], dim: int, overlap: int) -> Iterator[Tensor]:
    parts = iter(parts)
    held = next(parts)
    # A tile's outermost pixels have seen zero padding, so a quarter of the overlap on each side gets no weight.
    ramp = torch.linspace(-0.5, 1.5, overlap, device=held.device, dtype=held.dtype).clamp(0, 1)
    for part in parts:
        done, shared = held.split([held.shape[dim] - overlap, overlap], dim)
        yield done
        entering, rest = part.split([overlap, part.shape[dim] - overlap], dim)
        held = torch.cat([shared.lerp(entering, ramp[:, None] if dim == 2 else ramp), rest], dim)
    yield held


def in_quadrants(restore: Restorer, x: Tensor, scale: int) -> Tensor:
    """The NLSN authors' tiling: always four quadrants, split again while they are large, and cut where they meet."""
    height, width = x.shape[2:]
    tall, wide = (min(size // 2 + _QUADRANT_OVERLAP, size) for size in (height, width))

    def quadrant(part: Tensor) -> Tensor:
        return restore(part) if tall * wide < _QUADRANT_PIXELS else in_quadrants(restore, part, scale)

    def joined(first: Tensor, second: Tensor, dim: int, size: int) -> Tensor:
        half, rest = scale * (size // 2), scale * (size - size // 2)
        return torch.cat([first.narrow(dim, 0, half), second.narrow(dim, -rest, rest)], dim)

    top, bottom = (
        joined(quadrant(rows[..., :wide]), quadrant(rows[..., -wide:]), 3, width)
        for rows in (x[:, :, :tall], x[:, :, -tall:])
    )
    return joined(top, bottom, 2, height)


def self_ensemble(restore: Restorer, x: Tensor) -> Tensor:
    """The mean over the eight flips and rotations."""
    flips: list[tuple[int, ...]] = [(), (2,), (3,), (2, 3)]
    both = (restore(x.flip(dims)).flip(dims) + restore(x.flip(dims).mT).mT.flip(dims) for dims in flips)
    return sum(both, torch.zeros(())) / 8
