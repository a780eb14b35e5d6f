"""Linear layers of several parallel paths as one operation, on tokens shaped (N, H, W, paths, channels)."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from .batched_product import batched_product
from .conv import conv2d
from .modes import is_traced, may_overwrite, needs_grad, without_autocast
from .onednn import HAS_AVX512, runs_on_onednn
from .repeatable import Gelu, Repeatable
from .trained_conv import plain_input_gradient

_GELU = Gelu()
_CPU_SLICE = 3 * 2**20  # The MLP's hidden elements at a time. More would leave the cache and fault in new pages.
_FEWEST_SLICE_TOKENS = 768  # To pay for rearranging the weights.
_CPU_TOKENS = 2048  # At a time, for the transposed copies of a weight gradient.
_FEW_TOKENS = 48  # Up to here, oneDNN would take longer to rearrange the weights than to multiply.


def path_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    prepare: Repeatable | None = None,
    arguments: tuple[Tensor, ...] = (),
) -> Tensor:
    """y[..., p, :] = F.linear(h[..., p, :], weight[p], bias[p]), where h = prepare(x, *arguments), or x.

    `weight` is (paths · out, in) and `bias` is (paths · out). Backward keeps only `x` and runs `prepare` again.
    """
    return path_linear_parts(1, x, weight, bias, prepare, arguments)[0]


def path_linear_parts(
    parts: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    prepare: Repeatable | None = None,
    arguments: tuple[Tensor, ...] = (),
) -> tuple[Tensor, ...]:
    """path_linear(...).chunk(parts, -1), without a strided view when there are several parts."""
    if needs_grad(x, weight, bias, *arguments) and not is_traced():
        return _Recomputing.apply(parts, prepare, weight, bias, x, *arguments)
    return _products(parts, prepare.function(x, *arguments) if prepare else x, weight, bias)


def path_mlp(
    x: Tensor,
    first: tuple[Tensor, Tensor],
    second: tuple[Tensor, Tensor],
    prepare: Repeatable,
    arguments: tuple[Tensor, ...],
) -> Tensor:
    """path_linear(gelu(path_linear(x, *first, prepare, arguments)), *second)"""
    if needs_grad(x, *first, *second, *arguments):
        return _in_slices(lambda x: path_linear(path_linear(x, *first, prepare, arguments), *second, _GELU), x, first)
    prepared = prepare.function(x, *arguments)
    return _in_slices(lambda x: _product(_product(x, *first, gelu=True), *second), prepared, first)


def _in_slices(mlp: Callable[[Tensor], Tensor], x: Tensor, first: tuple[Tensor, Tensor]) -> Tensor:
    if x.device.type != "cpu" or is_traced():
        return mlp(x)
    tokens = x.shape[:3].numel()
    count = min(-(-tokens * len(first[0]) // _CPU_SLICE), tokens // _FEWEST_SLICE_TOKENS)
    if count <= 1:
        return mlp(x)
    return torch.cat([mlp(part) for part in x.reshape(1, 1, -1, *x.shape[3:]).chunk(count, 2)], 2).view(x.shape)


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


def _product(x: Tensor, weight: Tensor, bias: Tensor, gelu: bool = False) -> Tensor:
    paths, width = _paths_and_width(x)
    if _as_convolution(x):
        y = conv2d(to_map(x), weight[:, :, None, None], bias, groups=paths, activation="gelu" if gelu else "none")
        return to_tokens(y, paths)
    y = _times(x, weight.view(paths, -1, width).transpose(1, 2), bias.view(paths, 1, -1))
    return F.gelu(y) if gelu else y


def _times(x: Tensor, matrices: Tensor, bias: Tensor | None = None) -> Tensor:
    """x · matrix + bias for each path, written straight into the tokens' layout where that is allowed."""
    product: Any = torch.bmm if bias is None else partial(torch.baddbmm, bias)
    if not may_overwrite(x, matrices):
        return product(_by_path(x), matrices).transpose(0, 1).unflatten(0, x.shape[:3])
    y = x.new_empty(*x.shape[:4], matrices.shape[2])
    product(_by_path(x), matrices, out=_by_path(y))
    return y


def _products(parts: int, x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
    """oneDNN gets one product for each part of a large map. Otherwise one product and one copy are less work."""
    paths, width = _paths_and_width(x)
    if parts == 1:
        return (_product(x, weight, bias),)
    if is_traced() or not _as_convolution(x) or x.shape[:3].numel() <= width:
        y = _product(x, weight, bias)
        return y.reshape(*y.shape[:4], parts, int(y.shape[4]) // parts).permute(4, 0, 1, 2, 3, 5).contiguous().unbind(0)
    weights = weight.view(paths, parts, -1, width).transpose(0, 1).reshape(parts, -1, width)
    biases = bias.view(paths, parts, -1).transpose(0, 1).reshape(parts, -1)
    return tuple(_product(x, *part).contiguous() for part in zip(weights, biases, strict=True))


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
    if not HAS_AVX512:  # `bmm` would give each thread whole paths.
        total = grad.new_empty(*grad.shape[3:], x.shape[4])
        for left, right, out in zip(_by_path(grad), _by_path(x), total, strict=True):
            torch.mm(left.T, right, out=out)
        return total.flatten(0, 1)
    wide = grad.shape[4] > x.shape[4]  # The left factor gets copied transposed, so that is the narrower one.
    count = -(-grad.shape[:3].numel() // _CPU_TOKENS)
    lefts, rights = (_by_path(tokens).chunk(count, 1) for tokens in ((x, grad) if wide else (grad, x)))
    total = reduce(Tensor.add_, (batched_product(left.mT, right) for left, right in zip(lefts, rights, strict=True)))
    return (total.mT if wide else total).flatten(0, 1)


class _Recomputing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, parts: int, prepare: Any, weight: Tensor, bias: Tensor, *inputs: Tensor) -> Any:
        ctx.prepare = prepare
        ctx.save_for_backward(weight, *inputs)
        return _products(parts, prepare.function(*inputs) if prepare else inputs[0], weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *parts: Tensor) -> Any:
        weight, *inputs = ctx.saved_tensors
        _, _, wants_weight, wants_bias, *wanted = ctx.needs_input_grad
        with without_autocast(weight):
            grad = parts[0] if len(parts) == 1 else torch.cat(parts, 4)
            hidden, pullback = ctx.prepare.repeat(inputs, wanted) if ctx.prepare else (inputs[0], lambda grad: [grad])
            grad_weight = _weight_gradient(grad, hidden) if wants_weight else None
            grad_bias = grad.sum((0, 1, 2)).flatten() if wants_bias else None
            grads = pullback(_input_gradient(grad, hidden, weight)) if any(wanted) else [None] * len(wanted)
        return None, None, grad_weight, grad_bias, *grads
