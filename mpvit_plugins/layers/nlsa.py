"""Non-local sparse attention (Mei, Fan and Zhou, CVPR 2021), for any convolutional network."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..errors import ConfigError
from ..ops.conv import conv2d, repeated_conv2d
from ..ops.layout import in_layout
from ..ops.modes import is_traced, needs_grad
from ..ops.onednn import can_fuse
from ..ops.sparse_attention import MAX_BUCKETS, dense_attention, sparse_attention
from .weights import weights_of


@MODELS.register_module()
class NonLocalSparseAttention(nn.Module):
    """x + res_scale · attention(x). With `chunk_size=None`, every pixel attends to every pixel.

    Training draws new hash rotations at each call. Evaluation uses those of `seed`, which checkpoints do not store.
    """

    _abbr_ = "nlsa"  # Its name inside a block, through ResNet's `plugins=`.
    rotations: Tensor

    def __init__(
        self,
        in_channels: int,
        num_hashes: int = 4,
        chunk_size: int | None = 144,
        reduction: int = 4,
        res_scale: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        require_counts(in_channels=in_channels, num_hashes=num_hashes, reduction=reduction)
        if chunk_size is not None:
            require_counts(chunk_size=chunk_size)
        if in_channels < reduction:
            raise ConfigError(f"Attention needs at least reduction={reduction} channels, but has {in_channels}.")
        self.chunk_size, self.res_scale = chunk_size, res_scale
        self.query = nn.Conv2d(in_channels, in_channels // reduction, 3, padding=1)
        self.value = nn.Conv2d(in_channels, in_channels, 1)
        rotations = np.random.RandomState(seed).standard_normal(
            (in_channels // reduction, num_hashes, MAX_BUCKETS // 2)
        )
        self.register_buffer("rotations", torch.tensor(rotations.astype(np.float32)), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        parts = x.split(1) if runs_one_by_one(self, x) else [x]
        to_query = repeated_conv2d(parts[0], *weights_of(self.query))
        results = [self._add_values(part, self._attend(part, to_query)) for part in parts]
        return results[0] if len(results) == 1 else torch.cat(results)

    def _attend(self, x: Tensor, to_query: Callable[[Tensor], Tensor]) -> Tensor:
        maps = in_layout(x, torch.channels_last)
        query = _pixels(to_query(maps))
        # Attention averages, so it commutes with the 1×1 convolution. In this order, backward keeps one map fewer.
        pixels = _pixels(maps).to(query.dtype)
        if self.chunk_size is None:
            return dense_attention(query, pixels)
        rotations = torch.randn_like(self.rotations) if self.training else self.rotations
        return sparse_attention(query, pixels, rotations, self.chunk_size)

    def _add_values(self, x: Tensor, mixed: Tensor) -> Tensor:
        """x + res_scale · value(mixed). A sum of two layouts is slow, so an NCHW map gets a transposed product."""
        weight, bias = weights_of(self.value)
        if is_traced() or bias is None or not (x.is_contiguous() and x.dtype == mixed.dtype == weight.dtype):
            maps = mixed.reshape(x.shape[0], x.shape[2], x.shape[3], x.shape[1]).permute(0, 3, 1, 2)
            return torch.add(x, conv2d(maps, weight, bias), alpha=self.res_scale)
        if len(x) == 1 and not needs_grad(mixed, bias) and can_fuse(x, weight):
            # The kernel as the map and the pixels as filters: `bmm` is up to twice as slow at odd sizes.
            rows = weight.reshape(1, 1, len(weight), -1).permute(0, 3, 1, 2)
            values = conv2d(rows, mixed[0, :, :, None, None]).permute(0, 3, 2, 1).reshape(x.shape)
            values.add_(bias[:, None, None])
            return torch.add(x, values, alpha=self.res_scale, out=values)
        total = torch.add(x.flatten(2), bias[:, None], alpha=self.res_scale)
        return total.baddbmm_(weight.flatten(1).expand(len(x), -1, -1), mixed.mT, alpha=self.res_scale).view_as(x)

    def extra_repr(self) -> str:
        return f"num_hashes={self.rotations.shape[1]}, chunk_size={self.chunk_size}, res_scale={self.res_scale}"


def runs_one_by_one(module: nn.Module, x: Tensor) -> bool:
    """Kernels round differently at each batch size, and rounding can move a pixel to another bucket."""
    return not module.training and not is_traced() and len(x) > 1


def require_counts(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, int) or isinstance(value, bool) or value < 1:
            raise ConfigError(f"{name}={value!r} must be a positive whole number.")


def _pixels(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).flatten(1, 2)
