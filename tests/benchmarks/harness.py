"""Times our code beside a baseline: same process, alternating, best of several runs, outputs compared."""

import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import count
from multiprocessing import get_context
from typing import NamedTuple

import torch
from mmengine.logging import MMLogger
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from mpvit_plugins.ops.memory import peak_memory

from ..helpers import relative_error

FAMILIES = ["mpvit", "upernet", "cspnet", "nlsn"]
MOST_RUNS = 30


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
    budget: float = 10  # Seconds. A quick row is repeated until it has taken this long.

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
        times = []
        while len(times) < (repeats or self.repeats) or (len(times) < MOST_RUNS and sum(map(sum, times)) < self.budget):
            times.append((self.seconds(baseline), self.seconds(ours)))
        theirs, mine = (min(column) for column in zip(*times, strict=True))
        targets = (f"{target}×" if target else "" for target in (must, goal))
        return Row(work, f"{theirs * 1e3:,.1f} ms", f"{mine * 1e3:,.1f} ms", f"{theirs / mine:.2f}×", *targets)

    def memory(self, work, baseline_bytes, our_bytes, must="", goal=""):
        sizes = (f"{size / 2**20:,.0f} MiB" for size in (baseline_bytes, our_bytes))
        return Row(work, *sizes, f"{our_bytes / baseline_bytes:.1%}", must, goal)

    def growth(self, name, model, channels, side):
        """Inference time and peak memory for each pixel, at the usual size and at ten times the pixels."""
        sides, costs = (side, round(side * 10**0.5)), []
        for length in sides:
            x = torch.rand(1, channels, length, length, device=self.device)
            with torch.no_grad(), self.autocast():
                call = partial(model.eval(), x)
                seconds = min(self.seconds(call) for _ in range(3))
                costs.append((seconds / length**2, peak_memory(call, self.device) / length**2))
        usual, large = (f"{seconds * 1e6:.2f} µs, {size / 2**10:.2f} KiB" for seconds, size in costs)
        ratios = ", ".join(f"{large / usual:.2f}×" for usual, large in zip(*costs, strict=True))
        return Row(f"{name}, cost of a pixel at {sides[0]}² and {sides[1]}² (both ours)", usual, large, ratios)

    def _wait(self):
        if self.device == "cuda":
            torch.cuda.synchronize()


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        fresh.submit(function, *arguments).result()


def rows_of(family, bench):
    MMLogger.get_instance("benchmarks", log_level="WARNING")
    torch.backends.cudnn.allow_tf32 = False  # Outputs are compared in float32.
    torch.manual_seed(0)
    return import_module(f"{__package__}.{family}").rows(bench)


def print_rows(family, bench):
    for row in rows_of(family, bench):
        print(f"| {' | '.join(row)} |", flush=True)


def changing_images(side, device):
    """A function for pictures of about side² pixels. Each size comes twice: for the baseline, then for us."""
    calls = count()

    def image():
        height = side * 3 // 4 + next(calls) // 2 * max(side // 64, 1)
        return torch.rand(1, 3, height, side**2 // height, generator=torch.Generator().manual_seed(0)).to(device)

    return image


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
