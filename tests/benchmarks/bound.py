"""python -m tests.benchmarks.bound: where MPViT-S spends its time on this CPU, and the best ratios that follow."""

import os
from collections import Counter

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

from mpvit_plugins.ops.conv import conv2d

from ..parity import plain
from .harness import Bench
from .mpvit import inference, pair, training

PRODUCTS = "Linear layers and dense convolutions, with GELU"
DEPTHWISE, HEADS, NORMS = "Depthwise convolutions", "Attention's products", "Softmax, norms and Hardswish"
SUMS, REST = "Residual sums and other elementwise steps", "Copies and Python"
WIDEST_HEAD = 36


def kind_of(event):
    name, shapes = event.key, [shape for shape in event.input_shapes if shape]
    if "conv" in name:
        kernels = [shape for shape in shapes[1:3] if len(shape) == 4]
        return DEPTHWISE if kernels and kernels[-1][1] == 1 else PRODUCTS
    if name.endswith(("mm", "mm_")):
        return HEADS if shapes[-1][-1] <= WIDEST_HEAD else PRODUCTS
    if "gelu" in name or "linear" in name:
        return PRODUCTS
    if name.rstrip("_") in ("aten::add", "aten::addcmul", "aten::mul", "aten::sum"):
        return SUMS
    return NORMS if any(word in name for word in ("softmax", "norm", "hardswish")) else REST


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


def table(bench, work, calls, gigaflop, rate, repeats):
    runs = [[milliseconds_by_kind(bench, call) for call in calls] for _ in range(repeats)]
    yield f"\n| {work} | Baseline | Ours |\n| --- | ---: | ---: |"
    best = {}
    for kind in (PRODUCTS, DEPTHWISE, HEADS, NORMS, SUMS, REST):
        best[kind] = [min(times[kind] for times in side) for side in zip(*runs, strict=True)]
        yield f"| {kind} | {best[kind][0]:,.0f} ms | {best[kind][1]:,.0f} ms |"
    baseline = sum(theirs for theirs, _ in best.values())
    kernels = sum(min(times) for kind, times in best.items() if kind != REST)
    yield f"| Bound from {gigaflop:.0f} GFLOP at the matrix rate | | {baseline / (1e3 * gigaflop / rate):.2f}× |"
    yield f"| Bound from the faster kernels of each row, with no copies or Python | | {baseline / kernels:.2f}× |"


def main():
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    bench, x = Bench(), torch.rand(2, 3, 512, 512)
    weights, model = pair("small", "cpu")
    calls = inference(bench, lambda x: plain.mpvit(weights, x), x[:1]), inference(bench, model.eval(), x[:1])
    with FlopCounterMode(display=False) as counter:
        calls[0]()
    gigaflop, rate = counter.get_total_flops() / 1e9, matrix_rate(bench)
    print(f"Matrix rate: {rate:.0f} GFLOP/s")
    print(*table(bench, "Inference, 512²", calls, gigaflop, rate, 20), sep="\n", flush=True)
    theirs = training(bench, lambda x: plain.mpvit(weights, x, True), x, weights.values())
    calls = theirs, training(bench, model.train(), x, model.parameters())
    print(*table(bench, "Forward and backward, 2×512²", calls, 3 * len(x) * gigaflop, rate, 8), sep="\n")


if __name__ == "__main__":
    main()
