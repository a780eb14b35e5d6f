"""How a foreign checkpoint format describes itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

Tensors = dict[str, Tensor]


class ForeignFormat(NamedTuple):
    name: str
    marker: str  # A key that every such file has. What stands before it is the network's prefix.
    # (the file's tensors, the network) -> our keys. Keys that it does not know pass through, and are reported.
    translate: Callable[[Tensors, Any], Tensors]
    classifiers: tuple[str, ...] = ()  # Names of the linear classifier that may stand beside the network.
