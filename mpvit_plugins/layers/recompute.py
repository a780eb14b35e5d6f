"""Activation checkpointing for layers with BatchNorm."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..ops.modes import is_traced

# PyTorch 2.1's compiler keeps the statistics for the repeat, then overwrites them, and backward fails.
_COMPILER_REPEATS_NORMS = torch.__version__ >= "2.6"


def recomputed(function: Callable[..., Tensor], owner: nn.Module, *inputs: Tensor, random: bool = True) -> Tensor:
    """function(*inputs), keeping only `inputs` for backward. The statistics of `owner`'s norms move just once."""
    if not torch.is_grad_enabled() or torch.jit.is_tracing():
        return function(*inputs)
    if is_traced():  # The compiler takes buffer updates out of what it repeats.
        return checkpoint(function, *inputs, use_reentrant=False) if _COMPILER_REPEATS_NORMS else function(*inputs)

    def twice(*inputs: Tensor) -> Tensor:
        with _statistics_held(owner) if runs else nullcontext():
            runs.append(None)
            return function(*inputs)

    runs: list[None] = []
    return checkpoint(twice, *inputs, use_reentrant=False, preserve_rng_state=random)


@contextmanager
def _statistics_held(owner: nn.Module) -> Iterator[None]:
    norms: list[Any] = [norm for norm in owner.modules() if getattr(norm, "track_running_stats", False)]
    saved = [(norm.momentum, norm.num_batches_tracked) for norm in norms]
    for norm in norms:
        norm.momentum, norm.num_batches_tracked = 0.0, torch.empty_like(norm.num_batches_tracked)
    try:
        yield
    finally:
        for norm, (momentum, count) in zip(norms, saved, strict=True):
            norm.momentum, norm.num_batches_tracked = momentum, count
