"""Linear layers of several parallel paths as one operation, on tokens shaped (N, H, W, paths, channels)."""

from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .batched_product import batched_product
from .conv import conv2d
from .cpu import HAS_SLOW_PRODUCTS
from .modes import is_traced, may_overwrite
from .onednn import add_conv2d_, can_fuse, runs_on_onednn
from .thread_products import column_sums, summed_over_rows
from .trained_conv import plain_input_gradient

_CPU_TOKENS = 2048  # At a time, for the transposed copies of a weight gradient.
_FEW_TOKENS = 48  # Up to here, oneDNN would take longer to rearrange the weights than to multiply.


def path_linear(x: Tensor, weight: Tensor, bias: Tensor, gelu: bool = False) -> Tensor:
    """y[..., p, :] = F.linear(x[..., p, :], weight[p], bias[p]), for a weight shaped (paths · out, in)."""
    paths, width = _paths_and_width(x)
    if _as_convolution(x):
        y = conv2d(to_map(x), weight[:, :, None, None], bias, groups=paths, activation="gelu" if gelu else "none")
        return to_tokens(y, paths)
    y = _times(x, weight.view(paths, -1, width).transpose(1, 2), bias.view(paths, 1, -1))
    return F.gelu(y) if gelu else y


def add_path_linear_(total: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> None:
    """total += path_linear(x, weight, bias), where no gradient is needed."""
    maps, kernel = to_map(x), weight[:, :, None, None]
    if total.is_contiguous() and _as_convolution(x) and can_fuse(maps, kernel, bias):
        add_conv2d_(to_map(total), maps, kernel, bias, x.shape[3])
    else:
        total += path_linear(x, weight, bias)


def path_linear_parts(parts: int, x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
    """path_linear(...).chunk(parts, -1), each part contiguous.

    Each gets a product and a storage of its own, unless the map is so small that one product and a copy are less work.
    """
    paths, width = _paths_and_width(x)
    if is_traced() or x.shape[:3].numel() <= width:
        y = path_linear(x, weight, bias)
        return y.reshape(*y.shape[:4], parts, int(y.shape[4]) // parts).permute(4, 0, 1, 2, 3, 5).contiguous().unbind(0)
    weights, biases = weight.view(paths, parts, -1, width).transpose(0, 1), bias.view(paths, parts, -1).transpose(0, 1)
    if not _as_convolution(x):
        return tuple(_times(x, w.mT, b[:, None]).contiguous() for w, b in zip(weights, biases, strict=True))
    joined = zip(weights.flatten(1, 2), biases.flatten(1), strict=True)
    return tuple(path_linear(x, *part).contiguous() for part in joined)


def path_linear_gradients(grad: Tensor, x: Tensor, weight: Tensor, wants_weight: bool) -> tuple[Any, ...]:
    """Those of x, weight and bias."""
    grad_weight = _weight_gradient(grad, x) if wants_weight else None
    return _input_gradient(grad, x, weight).contiguous(), grad_weight, column_sums(grad)


def to_map(tokens: Tensor) -> Tensor:
    """(N, H, W, paths, C) -> (N, paths · C, H, W), channels last: the same memory."""
    return tokens.flatten(3).permute(0, 3, 1, 2)


def to_tokens(feature_map: Tensor, paths: int) -> Tensor:
    """The inverse of `to_map`."""
    n, channels, height, width = feature_map.shape
    return feature_map.permute(0, 2, 3, 1).reshape(n, height, width, paths, int(channels) // int(paths))


def _paths_and_width(tokens: Tensor) -> tuple[int, int]:
    return int(tokens.shape[3]), int(tokens.shape[4])  # Numbers, which a tracer would otherwise make tensors.


def _by_path(tokens: Tensor) -> Tensor:
    return tokens.flatten(0, 2).transpose(0, 1)  # (paths, N · H · W, C)


def _as_convolution(x: Tensor) -> bool:
    return runs_on_onednn(x) and (is_traced() or x.shape[:3].numel() > _FEW_TOKENS)


def _times(x: Tensor, matrices: Tensor, bias: Tensor | None = None) -> Tensor:
    """x · matrix + bias for each path, written straight into the tokens' layout where that is allowed."""
    product: Any = torch.bmm if bias is None else partial(torch.baddbmm, bias)
    if not may_overwrite(x, matrices):
        return product(_by_path(x), matrices).transpose(0, 1).unflatten(0, x.shape[:3])
    y = x.new_empty(*x.shape[:4], matrices.shape[2])
    product(_by_path(x), matrices, out=_by_path(y))
    return y


def _input_gradient(grad: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """grad · weight for each path."""
    paths, width = _paths_and_width(x)
    if not _as_convolution(x):
        return _times(grad, weight.view(paths, -1, width))
    return to_tokens(plain_input_gradient(to_map(x), weight[:, :, None, None], to_map(grad), 1, paths), paths)


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """gradᵀ x for each path."""
    if not _as_convolution(grad) or grad.dtype != torch.float32:
        return (_by_path(grad).mT @ _by_path(x)).flatten(0, 1)
    if not HAS_SLOW_PRODUCTS:  # `bmm` would give each thread whole paths.
        result = x.new_empty(*grad.shape[3:], x.shape[4])
        for operands in zip(_by_path(grad), _by_path(x), result, strict=True):
            summed_over_rows(*operands)
        return result.flatten(0, 1)
    wide = grad.shape[4] > x.shape[4]  # The left factor gets copied transposed, so that is the narrower one.
    count = -(-grad.shape[:3].numel() // _CPU_TOKENS)
    lefts, rights = (_by_path(tokens).chunk(count, 1) for tokens in ((x, grad) if wide else (grad, x)))
    total = reduce(Tensor.add_, (batched_product(left.mT, right) for left, right in zip(lefts, rights, strict=True)))
    return (total.mT if wide else total).flatten(0, 1)
