"""The attention of several parallel paths, with its norm, linear layers and residual sum."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .drop_path import DropPath, add_branch, branch_gradient
from .factorized_attention import Steps, attention_gradients, attention_steps, factorized_attention
from .modes import differentiates_by_hand, may_overwrite, require_first_order, without_autocast
from .path_linear import add_path_linear_, path_linear, path_linear_gradients, path_linear_parts
from .path_norm import path_norm, path_norm_gradients, scaled, standardised

HEADS = 8
_CPU_BAND = 2**21  # For inference, a CPU takes a larger map in bands, whose temporaries stay in its cache.
_FEWEST_ROWS = 16  # In a band.


class AttentionWeights(NamedTuple):
    norm: Tensor
    norm_bias: Tensor
    qkv: Tensor
    qkv_bias: Tensor
    kernel: Tensor
    kernel_bias: Tensor
    projection: Tensor
    projection_bias: Tensor


def attention_block(x: Tensor, w: AttentionWeights, drop: DropPath | None, frugal: bool) -> Tensor:
    """x + drop(projection(factorized_attention(qkv(norm(x))))), for tokens shaped (N, H, W, paths, C).

    It may write into `x`.
    """
    if differentiates_by_hand(x, *w):
        return _AttentionBlock.apply(drop, frugal, x, *w)
    in_place = drop is None and may_overwrite(x, *w)
    bands = _bands(x) if in_place else [x]
    qkv = [path_linear_parts(3, path_norm(band, w.norm, w.norm_bias), w.qkv, w.qkv_bias) for band in bands]
    attended = factorized_attention(qkv, w.kernel, w.kernel_bias, HEADS)
    if not in_place:
        return _projected(x, attended[0], w, drop)
    for band, result in zip(bands, attended, strict=True):
        add_path_linear_(band, result, w.projection, w.projection_bias)
    return x


def _bands(x: Tensor) -> Sequence[Tensor]:
    if not x.is_cpu or x.numel() <= _CPU_BAND:
        return [x]
    return x.tensor_split(max(min(-(-x.numel() // _CPU_BAND), x.shape[1] // _FEWEST_ROWS), 1), 1)


def _projected(x: Tensor, attended: Tensor, w: AttentionWeights, drop: DropPath | None) -> Tensor:
    return add_branch(x, path_linear(attended, w.projection, w.projection_bias), drop)


class _AttentionBlock(torch.autograd.Function):
    """Keeps the standardised input, attention's steps and, unless `frugal`, its result."""

    @staticmethod
    def forward(ctx: Any, drop: DropPath | None, frugal: bool, x: Tensor, *weights: Tensor) -> Tensor:
        w, (unit, gain) = AttentionWeights(*weights), standardised(x)
        qkv = path_linear_parts(3, scaled(unit, w.norm, w.norm_bias), w.qkv, w.qkv_bias)
        steps = attention_steps(qkv, w.kernel, w.kernel_bias, HEADS)
        del qkv  # Frees k.
        attended, ctx.drop = steps.result(HEADS), drop
        ctx.save_for_backward(*w, unit, gain, None if frugal else attended, *steps)
        return _projected(x, attended, w, drop).detach()  # Autograd forbids writing into a view made here.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order("MPViT")
        wanted: Any = AttentionWeights(*ctx.needs_input_grad[3:])
        saved = ctx.saved_tensors
        w, (unit, gain, attended, *rest) = AttentionWeights(*saved[: len(wanted)]), saved[len(wanted) :]
        steps, inner = Steps(*rest), branch_gradient(grad, ctx.drop)
        with without_autocast(grad):
            attended = steps.result(HEADS) if attended is None else attended
            inner, *projection = path_linear_gradients(inner, attended, w.projection, wanted.projection)
            del attended
            inner, *kernel = attention_gradients(inner, steps, w.kernel, HEADS, wanted.kernel)
            inner, *qkv = path_linear_gradients(inner, scaled(unit, w.norm, w.norm_bias), w.qkv, wanted.qkv)
            return None, None, *path_norm_gradients(inner, unit, gain, w.norm, grad), *qkv, *kernel, *projection
