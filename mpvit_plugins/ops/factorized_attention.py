"""MPViT's attention, whose cost is linear in the number of tokens."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .depthwise_conv import REACH, depthwise_conv2d
from .head_products import add_product, by_head, summed_over_tokens
from .modes import is_traced, may_overwrite, needs_grad, without_autocast
from .onednn import runs_on_onednn
from .path_linear import to_map, to_tokens

_NARROW_HEAD = 8  # A CPU multiplies two such heads as one in a third of the time. `mpvit info` counts without oneDNN.


def factorized_attention(bands: Sequence[Sequence[Tensor]], kernel: Tensor, bias: Tensor, heads: int) -> Tensor:
    """d^-0.5 · q (softmax(k)ᵀ v) + q ⊙ depthwise(v), for each path and head, with the softmax over tokens.

    `bands` has (q, k, v) for the whole map, or for each band of at least `REACH` rows. They and the result are
    (N, H, W, paths, C), and `kernel` is (paths · C, 1, 7, 7).
    """
    queries, keys, values = zip(*bands, strict=True)
    size = int(queries[0].shape[4]) // heads
    in_pairs = size <= _NARROW_HEAD and heads % 2 == 0 and not is_traced() and runs_on_onednn(queries[0])
    contexts = [_context(k, v, 2 * size if in_pairs else size) for k, v in zip(keys, values, strict=True)]
    context = _joined_context(contexts, keys)
    if in_pairs:
        own_head = torch.eye(2, device=context.device).to(context.dtype).view(2, 1, 2, 1)
        context = (context.view(*context.shape[:2], 2, size, 2, size) * own_head).view_as(context)
    mix = _Mix.apply if needs_grad(*queries, context, kernel, bias) and not is_traced() else _mix
    results = [mix(q, _position(values, index, kernel, bias), context, size**-0.5) for index, q in enumerate(queries)]
    return results[0] if len(results) == 1 else torch.cat(results, 1)


def _context(k: Tensor, v: Tensor, size: int) -> Tensor:
    """softmax(k)ᵀ v, as (N, heads, size, size)."""
    if k.dtype == torch.float16:  # One token's share of a large picture is too small for it.
        return _context(k.float(), v.float(), size).half()
    if needs_grad(k, v) and not is_traced():
        return _Context.apply(k, v, size)
    return summed_over_tokens(_softmax(k, size), by_head(v, size))


def _softmax(k: Tensor, size: int) -> Tensor:
    """By head. A CPU vectorises across the channels; CUDA spreads it over many threads only along the last axis."""
    if k.device.type == "cpu":
        return by_head(k, size).transpose(1, 2).softmax(1).transpose(1, 2)
    return by_head(k, size).transpose(2, 3).softmax(-1).transpose(2, 3)


def _joined_context(contexts: Sequence[Tensor], keys: Sequence[Tensor]) -> Tensor:
    """Weighs each band's context by its share of the softmax's denominator."""
    if len(contexts) == 1:
        return contexts[0]
    wide = torch.promote_types(keys[0].dtype, torch.float32)
    shares = torch.stack([k.to(wide).logsumexp((1, 2)) for k in keys]).softmax(0)
    stacked = torch.stack(list(contexts))
    return (stacked * shares.view(*stacked.shape[:4], 1)).sum(0).to(keys[0].dtype)


def _position(values: Sequence[Tensor], index: int, kernel: Tensor, bias: Tensor) -> Tensor:
    """One band of depthwise(v)."""
    v = values[index]
    if len(values) == 1:
        return to_tokens(depthwise_conv2d(to_map(v), kernel, bias), int(v.shape[3]))
    above = [values[index - 1][:, -REACH:]] if index else []
    below = [band[:, :REACH] for band in values[index + 1 : index + 2]]
    return _position([torch.cat([*above, v, *below], 1)], 0, kernel, bias).narrow(1, REACH * len(above), v.shape[1])


def _mix(q: Tensor, position: Tensor, context: Tensor, scale: float, keep_position: bool = False) -> Tensor:
    """q ⊙ position + scale · q context"""
    out = position if not keep_position and may_overwrite(q, position) and position.is_contiguous() else None
    return add_product(torch.mul(q, position, out=out), by_head(q, int(context.shape[3])), context, scale)


class _Mix(torch.autograd.Function):
    """Autograd would copy each factor and gradient between the layouts of tokens and heads."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, position: Tensor, context: Tensor, scale: float) -> Tensor:
        ctx.scale = scale
        ctx.save_for_backward(q, position, context)
        return _mix(q, position, context, scale, keep_position=True)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        q, position, context = ctx.saved_tensors
        grad, size = grad.contiguous(), context.shape[3]
        with without_autocast(grad):
            grad_context = summed_over_tokens(by_head(q, size), by_head(grad, size)).mul_(ctx.scale)
            return _mix(grad, position, context.mT, ctx.scale, keep_position=True), grad * q, grad_context, None


class _Context(torch.autograd.Function):
    """The softmax's gradient needs a sum over all tokens, which the context already holds."""

    @staticmethod
    def forward(ctx: Any, k: Tensor, v: Tensor, size: int) -> Tensor:
        weights = _softmax(k, size)
        context = summed_over_tokens(weights, by_head(v, size))
        ctx.save_for_backward(weights, v, context)
        return context

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        weights, v, context = ctx.saved_tensors
        size = context.shape[3]
        means = (grad * context).sum(3).view(len(v), 1, 1, *v.shape[3:])
        with without_autocast(grad):
            grad_k = add_product(means.neg().expand_as(v).contiguous(), by_head(v, size), grad.mT)
            by_head(grad_k, size).mul_(weights)
            return grad_k, add_product(grad.new_zeros(v.shape), weights, grad), None
