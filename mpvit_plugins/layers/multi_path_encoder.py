"""The Transformer encoders of one MPViT stage, run together.

Every parameter is the paths' own parameters, joined along the first axis. Tokens are (N, H, W, paths, C).
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..ops.attention_block import HEADS, AttentionWeights, attention_block
from ..ops.conv import conv2d
from ..ops.drop_path import draw_drop_path
from ..ops.mlp_block import MlpWeights, mlp_block
from ..ops.modes import is_traced, without_autocast
from ..ops.onednn import is_eager_float32
from ..ops.path_linear import to_map, to_tokens
from ..ops.path_norm import EPS
from .weights import weights_of

HEADS_BY_WINDOW = {3: 2, 5: 3, 7: 3}  # How many heads the relative position encoding gives each kernel size.
_CPU_ELEMENTS = 2**20  # A CPU takes a larger batch in parts, whose temporaries stay in its cache.
_WIDE, _WIDE_ON_CPU = 160, 128  # In a wider layer, repeating steps costs too much for each byte saved.
_FEWEST_TOKENS = 2048  # In a part of a batch, to pay for reading the weights and adding up their gradients.

Affine = tuple[Tensor, Tensor]  # weight, bias


class Position(NamedTuple):
    kernel: Tensor
    bias: Tensor
    has_residual: bool  # As +1 at the kernel's centre.

    def added_to(self, x: Tensor) -> Tensor:
        y = conv2d(x, self.kernel, self.bias, groups=int(x.shape[1]))
        return y if self.has_residual else y.add_(x)


class PathLinear(nn.Module):
    """Holds the weights for `path_linear`."""

    def __init__(self, paths: int, in_features: int, out_features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.trunc_normal_(torch.empty(paths * out_features, in_features), std=0.02))
        self.bias = nn.Parameter(torch.zeros(paths * out_features))


class PathLayerNorm(nn.GroupNorm):
    """Holds the weights for `path_norm`. As a GroupNorm, which it equals, it obeys `norm_decay_mult`."""

    def __init__(self, paths: int, width: int) -> None:
        super().__init__(paths, paths * width, EPS)


class EncoderLayer(nn.Module):
    def __init__(self, paths: int, width: int, mlp_ratio: float, drop_path_rate: float) -> None:
        super().__init__()
        self.paths, self.drop_path_rate = paths, drop_path_rate
        self.attention_norm = PathLayerNorm(paths, width)
        self.qkv = PathLinear(paths, width, 3 * width)
        self.projection = PathLinear(paths, width, width)
        self.mlp_norm = PathLayerNorm(paths, width)
        self.expand = PathLinear(paths, width, int(mlp_ratio * width))
        self.contract = PathLinear(paths, int(mlp_ratio * width), width)

    def forward(self, x: Tensor, position: Position, relative_position: Affine) -> Tensor:
        with without_autocast(x):  # Everything runs in x's dtype, and backward repeats it in that dtype.
            frugal_attention, frugal_mlp = _frugality(x, int(x.shape[1]) // self.paths)
            x = to_tokens(position.added_to(x), self.paths)  # A new map, which the blocks may overwrite.
            rate = self.drop_path_rate if self.training else 0
            weights = *_affine(self.attention_norm, x), *_affine(self.qkv, x), *relative_position
            attention = AttentionWeights(*weights, *_affine(self.projection, x))
            x = attention_block(x, attention, draw_drop_path(x, rate), frugal_attention)
            mlp = MlpWeights(*_affine(self.mlp_norm, x), *_affine(self.expand, x), *_affine(self.contract, x))
            return to_map(mlp_block(x, mlp, draw_drop_path(x, rate), frugal_mlp))


class MultiPathEncoder(nn.Module):
    """Maps (N, paths · width, H, W) to the same. The layers share both position encodings."""

    def __init__(self, paths: int, width: int, mlp_ratio: float, drop_path_rates: Sequence[float], with_cp: bool):
        super().__init__()
        self.paths, self.with_cp = paths, with_cp
        self.position = _depthwise(paths * width, 3)
        self.relative_position = nn.ModuleList(
            _depthwise(paths * heads * width // HEADS, window) for window, heads in HEADS_BY_WINDOW.items()
        )
        self.layers = nn.ModuleList(EncoderLayer(paths, width, mlp_ratio, rate) for rate in drop_path_rates)

    def forward(self, x: Tensor) -> Tensor:
        position, relative_position = self._position(x), self._joined_windows(x)
        images = None if is_traced() or not x.is_cpu else _images_at_once(x)
        if images is None or images >= len(x):
            return self._encode(x, position, relative_position)
        return torch.cat([self._encode(part, position, relative_position) for part in x.split(images)])

    def _encode(self, x: Tensor, position: Position, relative_position: Affine) -> Tensor:
        for layer in self.layers:
            if self.with_cp and torch.is_grad_enabled():
                x = checkpoint(layer, x, position, relative_position, use_reentrant=False)
            else:
                x = layer(x, position, relative_position)
        return x

    def _position(self, like: Tensor) -> Position:
        kernel, bias = _affine(self.position, like)
        if is_traced() or not like.is_cpu or like.dtype != torch.float32:  # Half precision and TF32 would round the +1.
            return Position(kernel, bias, False)
        return Position(kernel + F.pad(kernel.new_ones(1, 1), [1] * 4), bias, True)

    def _joined_windows(self, like: Tensor) -> Affine:
        """The 3×3, 5×5 and 7×7 kernels as one 7×7 convolution, in the order of the paths' channels."""
        size = max(HEADS_BY_WINDOW)
        kernels, biases = [], []
        for window, conv in zip(HEADS_BY_WINDOW, self.relative_position, strict=True):
            weight, bias = weights_of(conv)
            kernel = F.pad(weight, [(size - window) // 2] * 4) if window < size else weight
            kernels.append(kernel.view(self.paths, -1, size, size))
            biases.append(bias.view(self.paths, -1))
        kernel = torch.cat(kernels, 1).view(self.position.out_channels, 1, size, size)
        return kernel.to(like.dtype), torch.cat(biases, 1).view(-1).to(like.dtype)


def _frugality(x: Tensor, width: int) -> tuple[bool, bool]:
    """Whether backward repeats attention's last product, and the MLP's first, rather than keep their results."""
    if is_eager_float32(x, x):  # A CPU's large products are dear, and `norm_hardswish` has saved some memory.
        return True, width < _WIDE_ON_CPU
    return width < _WIDE, width < _WIDE


def _images_at_once(x: Tensor) -> int:
    return max(_CPU_ELEMENTS // x.shape[1:].numel(), -(-_FEWEST_TOKENS // x.shape[2:].numel()))


def _affine(module: nn.Module, like: Tensor) -> Affine:
    weight, bias = weights_of(module)
    return weight.to(like.dtype), bias.to(like.dtype)


def _depthwise(channels: int, window: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, window, padding=window // 2, groups=channels)
