"""A CPU's BatchNorm takes five times as long backward when its gradient is a slice, or laid out unlike its input."""

import torch
from torch import Tensor

from .modes import is_single, is_traced, is_transformed


def with_channels_last_gradient(y: Tensor) -> Tensor:
    """y"""
    is_eager_on_cpu = not (is_traced() or is_transformed()) and y.device.type == "cpu"
    if is_eager_on_cpu and y.requires_grad and not y.is_contiguous():
        y.register_hook(_channels_last)
    return y


def _channels_last(grad: Tensor | None) -> Tensor | None:
    return grad.contiguous(memory_format=torch.channels_last) if grad is not None and is_single(grad) else grad
