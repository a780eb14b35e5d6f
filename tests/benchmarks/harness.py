"""Times our code beside a baseline: same process, alternating, best of several runs, outputs compared."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from ..helpers import relative_error


class Row(NamedTuple):
    work: str
    baseline: str
    ours: str
    result: str
    must: str = ""
    goal: str = ""


@dataclass
class Bench:
    device: str = "cpu"
    bf16: bool = False
    repeats: int = 5
    wide: bool = False  # Also other variants, and tiny, odd, huge and changing sizes.

    def autocast(self):
        return torch.autocast(self.device, torch.bfloat16, enabled=self.bf16)

    def seconds(self, function):
        self._wait()
        start = time.perf_counter()
        function()
        self._wait()
        return time.perf_counter() - start

    def speed(self, work, baseline, ours, must=None, goal=None, repeats=None, tolerance=1e-4):
        """Both functions return tensors, which must agree; `tolerance=None` leaves that to the caller."""
        if tolerance is not None:
            expected, actual = (_tensors(function()) for function in (baseline, ours))
            error = max(relative_error(a, e) for a, e in zip(actual, expected, strict=True))
            assert error < (0.1 if self.bf16 else tolerance), f"{work}: the outputs differ by {error:.1e}"
            del expected, actual
        times = [(self.seconds(baseline), self.seconds(ours)) for _ in range(repeats or self.repeats)]
        theirs, mine = (min(column) for column in zip(*times, strict=True))
        targets = (f"{target}×" if target else "" for target in (must, goal))
        return Row(work, f"{theirs * 1e3:,.1f} ms", f"{mine * 1e3:,.1f} ms", f"{theirs / mine:.2f}×", *targets)

    def memory(self, work, baseline_bytes, our_bytes, must="", goal=""):
        sizes = (f"{size / 2**20:,.0f} MiB" for size in (baseline_bytes, our_bytes))
        return Row(work, *sizes, f"{our_bytes / baseline_bytes:.1%}", must, goal)

    def _wait(self):
        if self.device == "cuda":
            torch.cuda.synchronize()


def kept_for_backward(function, weights):
    """The bytes that autograd keeps for a call, apart from the weights."""
    storages = {}

    def keep(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        function()
    own = {weight.untyped_storage().data_ptr() for weight in weights}
    return sum(storage.nbytes() for address, storage in storages.items() if address not in own)


def operator_calls(function):
    """The calls that are not views: on a GPU, about one launch each."""
    calls = []

    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if not operator.is_view and "view" not in operator.__name__ and "empty" not in operator.__name__:
                calls.append(operator)
            return operator(*args, **(kwargs or {}))

    with Counter():
        function()
    return len(calls)


def _tensors(result):
    return [leaf.detach() for leaf in tree_flatten(result)[0] if isinstance(leaf, torch.Tensor)]
