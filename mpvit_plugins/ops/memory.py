"""Measures the memory of tensors, on any device."""

import os
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from torch.autograd.profiler import profile


def peak_memory(function: Callable[[], object], device: str) -> int:
    """The most bytes that a call's own tensors hold at once."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or it reports each start and stop, and the lack of a GPU.
    profiler: Any = profile(profile_memory=True)
    with profiler:
        function()
    events = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns() if hasattr(event, "start_ns") else event.start_us())
    return max(accumulate((event.nbytes() for event in events), initial=0))
