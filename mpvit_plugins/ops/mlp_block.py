"""The MLP of several parallel paths, with its norm and residual sum. Tokens are (N, H, W, paths, C)."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .drop_path import DropPath, add_branch, branch_gradient
from .modes import differentiates_by_hand, may_overwrite, require_first_order, without_autocast
from .path_linear import add_path_linear_, path_linear, path_linear_gradients
from .path_norm import path_norm, path_norm_gradients, scaled, standardised

_CPU_SLICE = 3 * 2**20  # Hidden elements at a time. More would leave the cache and fault in new pages.
_FEWEST_SLICE_TOKENS = 768  # To pay for rearranging the weights.


class MlpWeights(NamedTuple):
    norm: Tensor
    norm_bias: Tensor
    expand: Tensor
    expand_bias: Tensor
    contract: Tensor
    contract_bias: Tensor


def mlp_block(x: Tensor, w: MlpWeights, drop: DropPath | None, frugal: bool) -> Tensor:
    """x + drop(contract(gelu(expand(norm(x))))). It may write into `x`."""
    if differentiates_by_hand(x, *w):
        return _MlpBlock.apply(drop, frugal, x, *w)
    if drop or not (may_overwrite(x, *w) and x.is_contiguous()):
        return _in_slices(x, path_norm(x, w.norm, w.norm_bias), w, drop)
    for part in _slices(x, _slice_count(x, w)):
        hidden = path_linear(path_norm(part, w.norm, w.norm_bias), w.expand, w.expand_bias, gelu=True)
        add_path_linear_(part, hidden, w.contract, w.contract_bias)
        del hidden  # The next slice can then have its memory.
    return x


def _in_slices(
    x: Tensor, normed: Tensor, w: MlpWeights, drop: DropPath | None, hidden: list[Tensor] | None = None
) -> Tensor:
    """The block after its norm. It may write into `normed`, and adds each slice's hidden layer to `hidden`."""

    def branch(normed: Tensor) -> Tensor:
        y = path_linear(normed, w.expand, w.expand_bias, gelu=hidden is None)
        if hidden is not None:
            hidden.append(y)
            y = F.gelu(y)
        return path_linear(y, w.contract, w.contract_bias)

    count = _slice_count(x, w) if may_overwrite(x, *w) else 1
    if count == 1:
        return add_branch(x, branch(normed), drop)
    normed = normed.contiguous()
    drops: Sequence[DropPath | None] = [None] * count
    if drop:
        drops = [DropPath(mask, drop.scale) for mask in _slices(drop.mask.expand(*x.shape[:4], 1), count)]
    for residual, part, dropped in zip(_slices(x, count), _slices(normed, count), drops, strict=True):
        add_branch(residual, branch(part), dropped, out=part)
    return normed


def _slice_count(x: Tensor, w: MlpWeights) -> int:
    tokens = x.shape[:3].numel()
    return max(min(round(tokens * len(w.expand) / _CPU_SLICE), tokens // _FEWEST_SLICE_TOKENS), 1) if x.is_cpu else 1


def _slices(x: Tensor, count: int) -> Sequence[Tensor]:
    """Views, if `x` is contiguous."""
    return [x] if count == 1 else x.reshape(1, 1, -1, *x.shape[3:]).tensor_split(count, 2)


class _MlpBlock(torch.autograd.Function):
    """Keeps the standardised input and, unless `frugal`, the hidden layer before GELU."""

    @staticmethod
    def forward(ctx: Any, drop: DropPath | None, frugal: bool, x: Tensor, *weights: Tensor) -> Tensor:
        w, (unit, gain) = MlpWeights(*weights), standardised(x)
        hidden: list[Tensor] = []
        result = _in_slices(x, scaled(unit, w.norm, w.norm_bias), w, drop, None if frugal else hidden)
        ctx.drop = drop
        ctx.save_for_backward(*w, unit, gain, *hidden)
        return result.detach()  # Autograd forbids writing into a view made here.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order("MPViT")
        saved, wanted = ctx.saved_tensors, MlpWeights(*ctx.needs_input_grad[3:])
        w, (unit, gain, *hidden) = MlpWeights(*saved[: len(wanted)]), saved[len(wanted) :]
        count, grad_x = _slice_count(unit, w), unit.new_empty(unit.shape)
        maps = grad, branch_gradient(grad, ctx.drop), unit, gain, grad_x
        slices = zip(hidden or [None] * count, *(_slices(tensor, count) for tensor in maps), strict=True)
        with without_autocast(grad):
            totals = reduce(_added, (_slice_gradients(w, wanted, *parts) for parts in slices))
        return None, None, grad_x, *totals


def _added(totals: list[Any], grads: list[Any]) -> list[Any]:
    return [None if grad is None else total.add_(grad) for total, grad in zip(totals, grads, strict=True)]


def _slice_gradients(
    w: MlpWeights,
    wanted: Any,
    hidden: Tensor | None,
    residual: Tensor,
    grad: Tensor,
    unit: Tensor,
    gain: Tensor,
    out: Tensor,
) -> list[Any]:
    """The weights' gradients. That of the input goes to `out`."""
    normed = scaled(unit, w.norm, w.norm_bias, out)
    hidden = path_linear(normed, w.expand, w.expand_bias) if hidden is None else hidden
    grad, *contract = path_linear_gradients(grad, F.gelu(hidden), w.contract, wanted.contract)
    torch.ops.aten.gelu_backward(grad, hidden, grad_input=grad)
    grad, *expand = path_linear_gradients(grad, normed, w.expand, wanted.expand)
    _, *norm = path_norm_gradients(grad, unit, gain, w.norm, residual, out)
    return [*norm, *expand, *contract]
