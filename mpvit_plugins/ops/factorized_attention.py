"""MPViT's attention, whose cost is linear in the number of tokens."""

from collections.abc import Sequence
from functools import reduce
from math import log
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .conv import conv2d
from .depthwise_gradients import REACH, depthwise_input_gradient, depthwise_kernel_gradient
from .head_products import add_product, by_head, summed_over_tokens
from .modes import is_traced, may_overwrite
from .onednn import runs_on_onednn
from .path_linear import to_map, to_tokens

_NARROW_HEAD = 8  # A CPU multiplies two such heads as one in a third of the time. `mpvit info` counts without oneDNN.


class Steps(NamedTuple):
    q: Tensor
    shares: Tensor  # softmax(k), by head
    v: Tensor
    context: Tensor  # sharesᵀ v
    position: Tensor  # depthwise(v)

    def result(self, heads: int) -> Tensor:
        scale = (self.q.shape[4] // heads) ** -0.5
        return _mix(self.q, self.position, self.context.to(self.q.dtype), scale, keep_position=True)


def factorized_attention(bands: Sequence[Sequence[Tensor]], kernel: Tensor, bias: Tensor, heads: int) -> list[Tensor]:
    """d^-0.5 · q (softmax(k)ᵀ v) + q ⊙ depthwise(v), for each path and head, with the softmax over tokens.

    `bands` has (q, k, v) for the whole map or, without gradients, for each band of at least `REACH` rows. They and each
    band's result are (N, H, W, paths, C), and `kernel` is (paths · C, 1, 7, 7). It may overwrite k.
    """
    queries, keys, values = zip(*bands, strict=True)
    size = int(queries[0].shape[4]) // heads
    context = _context(_shares(keys[0], size), values[0]) if len(bands) == 1 else _joined_context(keys, values, size)
    context = _within_heads(context, size).to(queries[0].dtype)
    return [_mix(q, _position(values, index, kernel, bias), context, size**-0.5) for index, q in enumerate(queries)]


def attention_steps(qkv: Sequence[Tensor], kernel: Tensor, bias: Tensor, heads: int) -> Steps:
    """All that the result and the gradients of `factorized_attention` need, for a whole map."""
    q, k, v = qkv
    size = q.shape[4] // heads
    shares = _shares(k, size)
    return Steps(q, shares, v, _within_heads(_context(shares, v), size), _position([v], 0, kernel, bias))


def attention_gradients(grad: Tensor, steps: Steps, kernel: Tensor, heads: int, wants_kernel: bool) -> tuple[Any, ...]:
    """Those of (q, k, v), joined along the channels, and of the kernel and its bias. It overwrites `grad`."""
    q, shares, v, context, position = steps
    size, group = q.shape[4] // heads, context.shape[3]
    sums = summed_over_tokens(by_head(q, group), by_head(grad, group))
    grad_bias = sums.diagonal(0, 2, 3).sum(0).flatten()
    grad_context = _within_heads(sums, size).to(shares.dtype).mul_(size**-0.5)
    grad_q = _mix(grad, position, context.mT.to(q.dtype), size**-0.5, keep_position=True)

    grad_position = to_map(grad.mul_(q))
    grad_kernel = depthwise_kernel_gradient(grad_position, to_map(v), kernel) if wants_kernel else None
    grad_v = to_tokens(depthwise_input_gradient(grad_position, to_map(v), kernel), v.shape[3])
    grad_v = add_product(grad_v.to(shares.dtype), shares, grad_context)

    # The softmax's gradient needs a sum over all tokens, which the context already holds.
    means = (grad_context * context).sum(3).view(len(v), 1, 1, *v.shape[3:])
    grad_k = add_product(means.neg().expand_as(v).contiguous(), by_head(v.to(shares.dtype), group), grad_context.mT)
    by_head(grad_k, group).mul_(shares)
    return torch.cat([grad_q, grad_k.to(q.dtype), grad_v.to(q.dtype)], 4), grad_kernel, grad_bias


def _group(k: Tensor, size: int) -> int:
    """The channels of one head, or of a pair."""
    in_pairs = size <= _NARROW_HEAD and int(k.shape[4]) % (2 * size) == 0 and not is_traced() and runs_on_onednn(k)
    return 2 * size if in_pairs else size


def _shares(k: Tensor, size: int) -> Tensor:
    """softmax(k), by head or pair of heads."""
    size = _group(k, size)
    if k.dtype == torch.float16:  # One token's share of a large picture is too small for it.
        k = k.float()
    if k.is_cpu:  # It vectorises across the channels. CUDA uses many threads only along the last axis.
        return by_head(k, size).transpose(1, 2).softmax(1).transpose(1, 2)
    return by_head(k, size).transpose(2, 3).softmax(-1).transpose(2, 3)


def _context(shares: Tensor, v: Tensor) -> Tensor:
    return summed_over_tokens(shares, by_head(v.to(shares.dtype), int(shares.shape[3])))


def _within_heads(matrices: Tensor, size: int) -> Tensor:
    """For heads taken in pairs, clears the products of one head with the other."""
    if int(matrices.shape[3]) == size:
        return matrices
    own_head = torch.eye(2, device=matrices.device).to(matrices.dtype).view(2, 1, 2, 1)
    return (matrices.view(*matrices.shape[:2], 2, size, 2, size) * own_head).view_as(matrices)


def _joined_context(keys: Sequence[Tensor], values: Sequence[Tensor], size: int) -> Tensor:
    """softmax(k)ᵀ v over all bands. It overwrites k, and leaves the softmax's division for the small result."""
    peak = reduce(torch.maximum, (k.amax((1, 2), keepdim=True) for k in keys))
    contexts, totals = [], []
    for k, v in zip(keys, values, strict=True):
        scores = k.to(torch.promote_types(k.dtype, torch.float32)).sub_(peak)
        weights = by_head(scores.mul_(1 / log(2)).exp2_(), _group(k, size))  # A CPU's `exp` is slow to underflow.
        totals.append(weights.sum(2))
        contexts.append(_context(weights, v))
    return reduce(Tensor.add_, contexts).div_(reduce(Tensor.add_, totals)[..., None])


def _position(values: Sequence[Tensor], index: int, kernel: Tensor, bias: Tensor) -> Tensor:
    """One band of depthwise(v)."""
    v = values[index]
    if len(values) == 1:
        return to_tokens(conv2d(to_map(v), kernel, bias, groups=int(kernel.shape[0])), int(v.shape[3]))
    above = [values[index - 1][:, -REACH:]] if index else []
    below = [band[:, :REACH] for band in values[index + 1 : index + 2]]
    return _position([torch.cat([*above, v, *below], 1)], 0, kernel, bias).narrow(1, REACH * len(above), v.shape[1])


def _mix(q: Tensor, position: Tensor, context: Tensor, scale: float, keep_position: bool = False) -> Tensor:
    """q ⊙ position + scale · q context"""
    out = position if not keep_position and may_overwrite(q, position) and position.is_contiguous() else None
    return add_product(torch.mul(q, position, out=out), by_head(q, int(context.shape[3])), context, scale)
