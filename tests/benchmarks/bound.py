"""python -m tests.benchmarks.bound [FAMILY ...] [--wide]

Where each timed case spends its time on this CPU, and the best ratios that follow.
"""

import os
from argparse import ArgumentParser
from collections import Counter
from math import prod

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

from mpvit_plugins.ops.conv import conv2d

from .harness import FAMILIES, Bench, in_fresh_process, rows_of

KINDS = "Products", "Depthwise", "Heads", "Norms", "Sums", "Gathers", "Rest"
PRODUCTS, DEPTHWISE, HEADS, NORMS, SUMS, GATHERS, REST = KINDS
WIDEST_HEAD = 60  # MPViT-B's.
FEWEST_RUNS, SECONDS = 5, 20


def kind_of(event):
    name, shapes = event.key, [shape for shape in event.input_shapes if shape]
    if "conv" in name:
        kernels = [shape for shape in shapes[1:3] if len(shape) == 4]
        return DEPTHWISE if kernels and kernels[-1][1] == 1 else PRODUCTS
    if name.endswith(("mm", "mm_")):
        return HEADS if shapes[-1][-1] <= WIDEST_HEAD else PRODUCTS
    if any(word in name for word in ("gelu", "linear", "embedding_bag")) and "upsample" not in name:
        return PRODUCTS
    if name.rstrip("_") in ("aten::add", "aten::addcmul", "aten::mul", "aten::sum"):
        return SUMS
    if name.endswith(("exp", "exp_")) or any(word in name for word in ("softmax", "norm", "hardswish")):
        return NORMS
    if any(word in name for word in ("index", "gather", "scatter", "sort", "argmax")) or name == "aten::max":
        return GATHERS
    return REST


def milliseconds_by_kind(bench, function):
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as profiler:
        total = 1e3 * bench.seconds(function)
    times = Counter()
    for event in profiler.key_averages(group_by_input_shape=True):
        times[kind_of(event)] += event.self_cpu_time_total / 1e3
    times[REST] += total - times.total()
    return times


def matrix_rate(bench, size=1024):
    """GFLOP/s, of the faster of `torch.mm` and oneDNN."""
    x, weight = torch.randn(2 * size, size), torch.randn(size, size)
    calls = lambda: x @ weight, lambda: conv2d(x.view(1, 1, -1, size).permute(0, 3, 1, 2), weight[..., None, None])
    return 4 * size**3 / min(bench.seconds(call) for call in calls for _ in range(30)) / 1e9


def gigaflop(function):
    def backward(grad, x, kernel, *options, out_shape):  # PyTorch's own count ignores groups.
        return 2 * prod(grad) * prod(kernel[1:]) * sum(options[-1][:2])

    with FlopCounterMode(display=False, custom_mapping={torch.ops.aten.convolution_backward: backward}) as counter:
        function()
    return counter.get_total_flops() / 1e9


class Profile(tuple):
    pass


class Profiler(Bench):
    def speed(self, work, baseline, ours, *targets, **options):
        """Each kind of step at its best in several runs, as 'baseline / ours'."""
        arithmetic, _ = gigaflop(baseline), ours()
        runs = []
        while len(runs) < FEWEST_RUNS or sum(times.total() for run in runs for times in run) < 1e3 * SECONDS:
            runs.append([milliseconds_by_kind(self, call) for call in (baseline, ours)])
            if len(runs) == 4 * FEWEST_RUNS:
                break
        best = {kind: [min(times[kind] for times in side) for side in zip(*runs, strict=True)] for kind in KINDS}
        total, rate = sum(theirs for theirs, _ in best.values()), matrix_rate(self)
        kernels = sum(min(times) for kind, times in best.items() if kind != REST)
        cells = (f"{theirs:,.0f} / {mine:,.0f}" for theirs, mine in best.values())
        return Profile(
            [work, *cells, f"{rate:.0f}", f"{total * rate / 1e3 / arithmetic:.2f}×", f"{total / kernels:.2f}×"]
        )


def print_profiles(family, wide):
    for row in rows_of(family, Profiler(wide=wide)):
        if isinstance(row, Profile):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"{', '.join(FAMILIES)} (the default)")
    parser.add_argument("--wide", action="store_true")
    args = parser.parse_args()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    print(f"| Work (ms) | {' | '.join(KINDS)} | GFLOP/s | Arithmetic bound | Kernel bound |\n| --- |{' ---: |' * 10}")
    for family in args.families or FAMILIES:
        in_fresh_process(print_profiles, family, args.wide)
