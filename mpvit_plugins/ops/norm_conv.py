"""Convolution and BatchNorm folded into one packed kernel, kept while it suits the weights and the size."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .conv import PackedConv
from .cpu import has_fast_exact_products


class Statistics(NamedTuple):
    mean: Tensor
    variance: Tensor
    weight: Tensor
    bias: Tensor
    eps: float

    @classmethod
    def of_norm(cls, norm: Any) -> "Statistics":
        return cls(norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.eps)

    @classmethod
    def of_bias(cls, bias: Tensor) -> "Statistics":
        """The norm that only adds `bias`."""
        ones = torch.ones_like(bias)
        return cls(torch.zeros_like(bias), ones, ones, bias, 0.0)

    def scale_and_shift(self) -> tuple[Tensor, Tensor]:
        scale = self.weight * (self.variance + self.eps).rsqrt_()
        return scale, torch.addcmul(self.bias, self.mean, scale, value=-1)


class _Folded(NamedTuple):
    settings: tuple[object, ...]
    fingerprint: Tensor
    conv: PackedConv

    def serves(self, settings: tuple[object, ...], fingerprint: Tensor, x: Tensor, kernel: Tensor) -> bool:
        return self.settings == settings and torch.equal(self.fingerprint, fingerprint) and self.conv.suits(x, kernel)


class FoldedConv:
    """activation(batch_norm(conv2d(x, kernel)), *scalars), for inputs that `can_fuse`.

    It reads the weights' values at each call, because a write through `.data`, such as an EMA swap, leaves no other
    trace. A change that leaves the kernel's response to a random patch the same, bit for bit, is below its rounding.
    """

    _folded: _Folded | None = None

    def __call__(
        self,
        x: Tensor,
        kernel: Tensor,
        norm: Statistics,
        stride: int,
        groups: int,
        activation: str,
        scalars: tuple[float, ...],
    ) -> Tensor:
        settings = kernel.shape, stride, groups, norm.eps, torch.get_num_threads(), has_fast_exact_products()
        fingerprint = torch.cat([kernel.flatten(1) @ _random_patch(kernel.shape[1:].numel()), *norm[:4]])
        folded = self._folded
        if folded is None or not folded.serves(settings, fingerprint, x, kernel):
            scale, bias = norm.scale_and_shift()
            conv = PackedConv(x, kernel * scale.view(-1, 1, 1, 1), bias, stride, groups)
            folded = self._folded = _Folded(settings, fingerprint, conv)
        return folded.conv(x, activation, scalars)


@lru_cache(256)
def _random_patch(size: int) -> Tensor:
    return torch.rand(size, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu") + 0.5
