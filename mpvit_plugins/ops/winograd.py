"""3×3 convolution with a quarter of the multiplications (Lavin and Gray, CVPR 2016), on a CPU.

Each 4×4 output tile is Aᵀ((G kernel) ⊙ (Bᵀ patch)). Bᵀ and Aᵀ are sparse sums of pixels, which `embedding_bag` does in
one pass. Each point of the 6×6 patch has one matrix product. The transforms magnify rounding, so where PyTorch's own
are slow or may round, the 36 products run as the groups of a 1×1 convolution, whose kernel needs packing.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import prod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .cpu import HAS_AVX512, has_fast_exact_products
from .onednn import fused_conv2d, is_packed_for, packed

_TILE, _PATCH, _POINTS = 4, 6, 36
_BAND, _KERNEL = 2**21, 2**22  # Transformed elements at a time. More would leave the cache and fault in new pages.
_FEWEST_TILES = 128  # In a band, to pay for reading the kernel.

_Bags = tuple[Tensor, Tensor, Tensor]  # rows, starts, factors


def _evaluation(terms: int) -> np.ndarray:
    """Of a polynomial, at infinity and at five points that round half as much as the usual (0, ±1, ±2)."""
    return np.vstack([np.vander([0, 0.625, -0.625, 1.5, -1.5], terms, increasing=True), np.eye(terms)[-1]])


_BT, _G, _AT = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (np.linalg.inv(_evaluation(_PATCH)).T.round(12), _evaluation(3), _evaluation(_TILE).T)
)


def suits_winograd(x: Tensor, weight: Tensor, stride: int, groups: int) -> bool:
    """Whether the transforms of the maps and the kernel cost less than they save."""
    out, channels, *size = weight.shape
    if size != [3, 3] or stride != 1 or groups != 1 or min(out, channels) < 64 or min(x.shape[2:]) < 12:
        return False
    pixels = x.numel() // channels
    if HAS_AVX512:  # It speeds up the products more than the transforms.
        return channels >= 128 and pixels >= max(1024, 4 * channels)
    return pixels >= max(640, 2 * channels, 2**23 // (out * channels))


class WinogradConv:
    """F.conv2d(x, weight, bias, padding=1), channels last, with the kernel prepared for `input_shape`."""

    def __init__(self, weight: Tensor, input_shape: Sequence[int]) -> None:
        parts = weight.chunk(-(-_POINTS * weight.shape[:2].numel() // _KERNEL))
        self.channels, self.part_channels = len(weight), len(parts[0])
        self.is_packed, shape = not has_fast_exact_products(), self._points_shape(input_shape)
        self.kernels = [packed(_filters(p), 1, _POINTS, shape) if self.is_packed else _matrices(p) for p in parts]

    def suits(self, input_shape: Sequence[int]) -> bool:
        shape = self._points_shape(input_shape)
        return not self.is_packed or all(is_packed_for(kernel, 1, _POINTS, shape) for kernel in self.kernels)

    def __call__(self, x: Tensor, bias: Tensor | None) -> Tensor:
        n, _, height, width = x.shape
        band_shape = images, rows, columns = self._band(x.shape)
        to_points, to_pixels = _plans(*band_shape, self.is_packed)
        result = x.new_empty(n, height, width, self.channels)
        biases = (x.new_zeros(self.channels) if bias is None else bias).split(self.part_channels)
        for image, top in product(range(0, n, images), range(0, height, rows)):
            margins = 1, columns + 1 - width, 1 - top, top + rows + 1 - height  # Negative ones crop.
            points = _summed(F.pad(x[image : image + images], margins).permute(0, 2, 3, 1), *to_points)
            band = result[image : image + images, top : top + rows]
            for kernel, shift, target in zip(self.kernels, biases, band.split(self.part_channels, -1), strict=True):
                pixels = _summed(self._products(points.unflatten(0, (-1, _POINTS)), kernel), *to_pixels)
                torch.add(pixels.view(*band_shape, -1)[:, : target.shape[1], :width], shift, out=target)
        return result.permute(0, 3, 1, 2)

    def _products(self, points: Tensor, kernel: Tensor) -> Tensor:
        """(tiles, points, C) -> (tiles, points, out) from a packed kernel, or else (points, tiles, out)."""
        if not self.is_packed:
            return torch.bmm(points.transpose(0, 1), kernel)
        maps = fused_conv2d(points.view(1, 1, len(points), -1).permute(0, 3, 1, 2), kernel, None, 1, _POINTS)
        return maps.permute(0, 2, 3, 1).reshape(len(points), _POINTS, -1)

    def _band(self, input_shape: Sequence[int]) -> tuple[int, int, int]:
        """Its images, rows and columns. A packed kernel may suit only one number of tiles, so all bands are alike."""
        n, channels, height, width = input_shape
        across, down = -(-width // _TILE), -(-height // _TILE)
        tiles = max(_BAND // (_POINTS * max(channels, self.channels)), _FEWEST_TILES)
        bands = -(-down // max(tiles // across, 1))
        images = max(count for count in range(1, max(tiles // (across * down), 1) + 1) if n % count == 0)
        return images, _TILE * -(-down // bands), _TILE * across

    def _points_shape(self, input_shape: Sequence[int]) -> tuple[int, int, int, int]:
        return 1, _POINTS * input_shape[1], 1, prod(self._band(input_shape)) // _TILE**2


def _matrices(weight: Tensor) -> Tensor:
    """G kernel: (points, C, out)."""
    return (torch.from_numpy(_G) @ weight.transpose(0, 1).reshape(-1, 9).T).view(_POINTS, -1, len(weight))


def _filters(weight: Tensor) -> Tensor:
    """G kernel: (points · out, C, 1, 1)."""
    rows = torch.from_numpy(_G).view(1, 1, _POINTS, 9).permute(0, 3, 1, 2)
    points = fused_conv2d(rows, weight.reshape(-1, 9, 1, 1), None, 1, 1)
    return points.permute(0, 2, 3, 1).reshape(-1, weight.shape[1], 1, 1)


def _summed(table: Tensor, rows: Tensor, starts: Tensor, factors: Tensor) -> Tensor:
    return F.embedding_bag(rows, table.flatten(0, -2), starts, mode="sum", per_sample_weights=factors)


@lru_cache(12)
def _plans(images: int, height: int, width: int, by_tile: bool) -> tuple[_Bags, _Bags]:
    """Bᵀ for each patch of a padded band, and Aᵀ for each of its pixels, row by row.

    Aᵀ reads products that lie tile by tile, as a packed kernel leaves them, or else point by point.
    """
    pixels = np.arange(images * (height + 2) * (width + 2), dtype=np.int32).reshape(images, height + 2, width + 2)
    corners = pixels[:, :-2:_TILE, :-2:_TILE].reshape(1, -1)
    tiles, points = np.arange(corners.size, dtype=np.int32), np.arange(_POINTS, dtype=np.int32)
    origins, steps = (tiles * _POINTS, points) if by_tile else (tiles, points * len(tiles))
    to_points = _bags([_BT], corners, pixels[0, :_PATCH, :_PATCH].ravel())
    return to_points, _bags(np.split(_AT, _TILE), origins.reshape(-1, width // _TILE), steps)


def _bags(matrices: Sequence[np.ndarray], origins: np.ndarray, steps: np.ndarray) -> _Bags:
    """`embedding_bag`'s arguments for matrix @ table[origin + steps], by row of `origins`, then matrix, then origin."""
    lines, count = origins.shape
    rows = np.hstack([(origins[..., None] + steps[matrix.nonzero()[1]]).reshape(lines, -1) for matrix in matrices])
    sizes = np.tile(np.hstack([np.tile(np.count_nonzero(matrix, 1), count) for matrix in matrices]), lines)
    factors = np.tile(np.hstack([np.tile(matrix[matrix != 0], count) for matrix in matrices]), lines)
    starts = (sizes.cumsum() - sizes).astype(np.int32)
    return torch.from_numpy(rows.ravel()), torch.from_numpy(starts), torch.from_numpy(factors)
