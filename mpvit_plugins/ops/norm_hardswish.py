"""BatchNorm and Hardswish as one step, which keeps one map for backward, not two."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .gradient_layout import layout_of, rearranged
from .modes import require_first_order
from .norm_conv import Statistics


def norm_hardswish(x: Tensor, norm: Statistics, training: bool, momentum: float) -> Tensor:
    """F.hardswish(F.batch_norm(x, *norm[:4], training, momentum, norm.eps))"""
    return _NormHardswish.apply(x, norm.weight, norm.bias, norm, training, momentum)


class _NormHardswish(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Statistics, training: bool, momentum: float
    ) -> Tensor:
        y, mean, gain = torch.native_batch_norm(x, weight, bias, norm.mean, norm.variance, training, momentum, norm.eps)
        ctx.training, ctx.eps = training, norm.eps
        ctx.save_for_backward(x, weight, bias, *((mean, gain) if training else (norm.mean, norm.variance)))
        return F.hardswish(y, inplace=True)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order("MPViT")
        x, weight, bias, mean, spread = ctx.saved_tensors
        scale = weight * (spread if ctx.training else (spread + ctx.eps).rsqrt())
        y = torch.addcmul((bias - mean * scale)[:, None, None], x, scale[:, None, None])
        inner = rearranged(layout_of(x), torch.ops.aten.hardswish_backward(grad, y))
        statistics = (None, None, mean, spread) if ctx.training else (mean, spread, mean[:0], mean[:0])
        options = ctx.training, ctx.eps, ctx.needs_input_grad[:3]
        return *torch.ops.aten.native_batch_norm_backward(inner, x, weight, *statistics, *options), None, None, None
