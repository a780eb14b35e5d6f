"""PSNR and SSIM, as super-resolution papers compute them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import DataError

_LUMA = (65.481, 128.553, 24.966)  # BT.601
_WINDOW = 11


class Protocol(NamedTuple):
    luma: bool
    shave: int

    @classmethod
    def for_scale(cls, scale: int, div2k: bool = False) -> "Protocol":
        """Benchmarks are scored on luma; DIV2K (as in EDSR) and denoising on RGB."""
        if scale == 1:
            return cls(luma=False, shave=0)
        return cls(luma=False, shave=scale + 6) if div2k else cls(luma=True, shave=scale)

    def __str__(self) -> str:
        channels = "BT.601 luma" if self.luma else "RGB"
        return f"rounded to 8 bits, {channels}, {self.shave} pixels shaved from each border, mean over pictures"

    def check_size(self, shape: Sequence[int], name: object) -> None:
        if min(shape[:2]) < (side := 2 * self.shave + _WINDOW):
            raise DataError(f"'{name}' is too small to score: each side needs {side} pixels. Remove it.")

    def score(self, result: Tensor, original: Tensor, name: object) -> tuple[float, float]:
        """PSNR and SSIM of two RGB (H, W, 3) pictures from 0 to 255. `name` is for messages."""
        self.check_size(original.shape, name)
        first, second = self._planes(result), self._planes(original)
        psnr = 10 * torch.log10(255**2 / (first - second).square().mean())
        return psnr.item(), sum(map(_ssim, first, second)) / len(first)

    def _planes(self, picture: Tensor) -> Tensor:
        height, width = picture.shape[:2]
        picture = picture[self.shave : height - self.shave, self.shave : width - self.shave]
        picture = picture.cpu().double().round().clamp(0, 255)
        return (16 + picture @ picture.new_tensor(_LUMA) / 255)[None] if self.luma else picture.permute(2, 0, 1)


def _ssim(x: Tensor, y: Tensor) -> float:
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    mean_x, mean_y = _blurred(x), _blurred(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = _blurred(x * y) - product, _blurred(x * x + y * y) - squares
    return ((2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))).mean().item()


def _blurred(plane: Tensor) -> Tensor:
    """The mean under an 11×11 Gaussian with σ = 1.5, wherever it fits."""
    weights = (-((torch.arange(_WINDOW, dtype=torch.float64) - _WINDOW // 2) ** 2) / (2 * 1.5**2)).softmax(0).tolist()
    for dim in (0, 1):
        shifted = plane.unfold(dim, _WINDOW, 1).unbind(2)
        plane = plane.new_zeros(shifted[0].shape)
        for view, weight in zip(shifted, weights, strict=True):
            plane.add_(view, alpha=weight)
    return plane
