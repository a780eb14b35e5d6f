"""Moves a map between NCHW and channels last. A CPU transposes a matrix up to four times as fast as a 4-D tensor."""

from typing import Any

import torch
from torch import Tensor

from .gradient_layout import rearranged, with_gradient_in_its_layout
from .modes import is_single, is_traced, is_transformed

_FEWEST_CHANNELS, _FEWEST_ELEMENTS = 32, 2**18  # In an image.
_MOST_THREADS = 4  # The matrix's copy uses only one.


def in_layout(x: Tensor, layout: torch.memory_format) -> Tensor:
    """x.contiguous(memory_format=layout). On a CPU, the gradient of an NCHW map returns as NCHW."""
    if is_traced() or is_transformed() or not x.is_cpu or x.is_contiguous(memory_format=layout):
        return x.contiguous(memory_format=layout)
    if _suits_matrices(x) and x.is_contiguous(memory_format=_other(layout)):
        return _Transposed.apply(x, layout)
    if x.is_contiguous():
        x = with_gradient_in_its_layout(x.view_as(x))  # A view, so that no hook stays on the caller's tensor.
    return x.contiguous(memory_format=layout)


def _suits_matrices(x: Tensor) -> bool:
    if x.dtype != torch.float32 or x.dim() != 4 or torch.get_num_threads() > _MOST_THREADS:
        return False
    return x.shape[1] >= _FEWEST_CHANNELS and x.shape[1:].numel() >= _FEWEST_ELEMENTS


def _other(layout: torch.memory_format) -> torch.memory_format:
    return torch.contiguous_format if layout == torch.channels_last else torch.channels_last


class _Transposed(torch.autograd.Function):
    """The gradient returns in the input's layout, because steps on two layouts are slow too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layout: torch.memory_format) -> Tensor:
        ctx.layout, y = layout, torch.empty_like(x, memory_format=layout)
        for target, source in zip(y.flatten(2), x.flatten(2), strict=True):
            if target.is_contiguous():
                target.copy_(source)
            else:
                target.T.copy_(source.T)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None]:
        layout = _other(ctx.layout)
        return in_layout(grad, layout) if is_single(grad) else rearranged(layout, grad), None
