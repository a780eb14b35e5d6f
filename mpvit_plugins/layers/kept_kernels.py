"""Where layers keep their packed kernels between calls."""

from collections import defaultdict
from typing import Any
from weakref import WeakKeyDictionary

from torch import nn

from ..ops.norm_conv import FoldedConv

_KEPT: WeakKeyDictionary[nn.Module, dict[str, FoldedConv]] = WeakKeyDictionary()  # Outside modules, which get copied.


class KeepsKernels(nn.Module):
    """Frees them for training, and on a move to another device or dtype. `FoldedConv` itself notices new weights."""

    def kept(self, name: str) -> FoldedConv:
        return _KEPT.setdefault(self, defaultdict(FoldedConv))[name]

    def train(self, mode: bool = True) -> Any:
        if mode:
            _KEPT.pop(self, None)
        return super().train(mode)

    def _apply(self, *arguments: Any, **options: Any) -> Any:
        _KEPT.pop(self, None)
        return super()._apply(*arguments, **options)
