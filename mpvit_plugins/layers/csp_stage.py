"""The cross-stage partial stage, for any kind of block."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

FUSIONS = ("both", "last", "first", "none")


class Widths(NamedTuple):
    skip: int
    blocks: int  # Of the blocks' output.
    inner: int  # Of the transition on the block half.
    outer: int  # Of the transition after the concatenation.


class CrossStagePartial(nn.Module):
    """outer([skip(x), inner(blocks(main(x)))]), where x = down(input).

    `fusion` "last" has no outer transition and "first" no inner one. "none" is just blocks(x).
    `halves` makes `skip` and `main`, and `transition` makes a layer from its input and output widths.
    Modules are registered in the order in which Darknet stores them.
    """

    def __init__(
        self,
        down: nn.Module | None,
        halves: Callable[[], tuple[nn.Module, nn.Module]],
        blocks: nn.Module,
        transition: Callable[[int, int], nn.Module],
        widths: Widths,
        fusion: str,
    ) -> None:
        super().__init__()
        has_inner, has_outer = fusion in ("both", "last"), fusion in ("both", "first")
        joined = (0 if fusion == "none" else widths.skip) + (widths.inner if has_inner else widths.blocks)
        self.out_channels = widths.outer if has_outer else joined
        self.down = down
        split: tuple[nn.Module | None, nn.Module | None] = (None, None) if fusion == "none" else halves()
        self.skip, self.main = split
        self.blocks = blocks
        self.inner = transition(widths.blocks, widths.inner) if has_inner else None
        self.outer = transition(joined, widths.outer) if has_outer else None
        self.final: nn.Module | None = None  # A network of pre-activation layers ends with a norm.

    def forward(self, x: Tensor) -> Tensor:
        x = _through(self.down, x)
        y = _through(self.inner, self.blocks(_through(self.main, x)))
        if self.skip is not None:
            y = torch.cat([self.skip(x), y], 1)
        return _through(self.final, _through(self.outer, y))


def _through(layer: nn.Module | None, x: Tensor) -> Tensor:
    return x if layer is None else layer(x)
