"""Keeps a gradient in the layout of its map, which some of a CPU's layers need.

Otherwise BatchNorm takes five times as long backward, and the gradients of InstanceNorm for a single image and of
PyTorch 2.1's GELU are wrong.
"""

from functools import partial

import torch
from torch import Tensor
from torch.utils.hooks import unserializable_hook

from .modes import is_single, is_traced, is_transformed


def with_gradient_in_its_layout(y: Tensor) -> Tensor:
    """Returns the map `y`, with a hook that rearranges its gradient where needed."""
    if y.requires_grad and y.is_cpu and not (is_traced() or is_transformed()):
        y.register_hook(unserializable_hook(partial(rearranged, layout_of(y))))
    return y


def layout_of(y: Tensor) -> torch.memory_format:
    return torch.contiguous_format if y.is_contiguous() else torch.channels_last


def rearranged(layout: torch.memory_format, grad: Tensor | None) -> Tensor | None:
    if grad is None or (layout == torch.channels_last and not is_single(grad)):
        return grad
    return grad.contiguous(memory_format=layout)
