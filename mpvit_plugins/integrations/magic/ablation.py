"""The paper's ablation: one checkpoint's PSNR, time and memory under each attention setting."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

from ...atomic import replacing
from ...errors import ConfigError
from ...ops.memory import peak_memory
from .inference import Inference
from .toolbox import MagicToolbox, pairs_of, picture_set
from .upscaler import trained_network

_MEASURES = ("PSNR (dB)", "Time a picture (s)", "Peak memory (MiB)")


class Result(NamedTuple):
    chunk_size: int | None  # None for dense attention, as is `rounds`.
    rounds: int | None
    measures: tuple[float, float, float]


class Ablation:
    """Scores the config's validation set, with the config's tiling."""

    def __init__(self, toolbox: MagicToolbox, checkpoint: str) -> None:
        self.cfg, self.checkpoint = toolbox.cfg, checkpoint
        if not trained_network(self.cfg, checkpoint).attentions:
            raise ConfigError("This NLSN has no attention, so there is nothing to compare.")
        toolbox.prepare(("val",))
        dataset = toolbox.our_datasets("val")[0]
        self.scale, source = dataset["scale"], picture_set(dataset)
        self.protocol, self.inference = source.protocol(self.scale), Inference.from_cfg(self.cfg.model.get("test_cfg"))
        self.pictures = {
            pair.hr: [torch.tensor(side) for side in pair.read_for_scoring(self.scale, dataset.get("noise_sigma", 0))]
            for pair in pairs_of(dataset)
        }
        self.caption = (
            f"{source.name} ×{self.scale}, {len(self.pictures)} pictures, run {self.inference}. PSNR: {self.protocol}. "
            "Memory is that of the tensors for the largest picture, without the weights."
        )

    def run(self, chunk_sizes: Sequence[int], rounds: Sequence[int]) -> list[Result]:
        settings = [(chunk, count) for count in sorted(set(rounds)) for chunk in sorted(set(chunk_sizes))]
        results = [
            Result(chunk, count, self._measure(attention="sparse", chunk_size=chunk, num_hashes=count))
            for chunk, count in tqdm(settings, unit="setting")
        ]
        return [*results, Result(None, None, self._measure(attention="dense"))]

    @torch.no_grad()
    def _measure(self, **setting: Any) -> tuple[float, float, float]:
        network = trained_network(self.cfg, self.checkpoint, **setting)
        device = network.mean.device

        def restore(lr: Tensor) -> Tensor:
            result = self.inference(network, lr.to(device).permute(2, 0, 1)[None] / 255, self.scale)
            return result[0].permute(1, 2, 0).cpu() * 255  # The copy waits for a GPU.

        largest = max((lr for lr, _ in self.pictures.values()), key=Tensor.numel)
        peak = peak_memory(lambda: restore(largest), device.type)  # Also the warm-up.
        scores, seconds = [], []
        for name, (lr, hr) in self.pictures.items():
            start = time.perf_counter()
            result = restore(lr)
            seconds.append(time.perf_counter() - start)
            scores.append(self.protocol.score(result, hr, name)[0])
        return fmean(scores), fmean(seconds), peak / 2**20


def save(results: Sequence[Result], caption: str, folder: Path) -> str:
    """Writes ablation.md and ablation.png, and returns the table."""
    rows = [("Chunk size", "Rounds", *_MEASURES), ("---",) * 5]
    for chunk, rounds, (psnr, seconds, memory) in results:
        rows.append((str(chunk or "dense"), str(rounds or ""), f"{psnr:.3f}", f"{seconds:.3f}", f"{memory:.1f}"))
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{caption}\n"
    with replacing(folder / "ablation.md") as part:
        part.write_text(table, "utf-8")
    with replacing(folder / "ablation.png") as part:
        _plot(results).savefig(part, format="png", dpi=120)
    return table


def _plot(results: Sequence[Result]) -> Figure:
    *sparse, dense = results
    figure = Figure((12, 3.6), layout="constrained")
    for index, measure in enumerate(_MEASURES):
        axes = figure.add_subplot(1, 3, index + 1, xlabel="Chunk size", ylabel=measure)
        for rounds in dict.fromkeys(result.rounds for result in sparse):
            points = [(result.chunk_size, result.measures[index]) for result in sparse if result.rounds == rounds]
            axes.plot(*zip(*points, strict=True), marker="o", label=f"rounds: {rounds}")
        axes.axhline(dense.measures[index], color="black", linestyle="--", label="dense")
        axes.ticklabel_format(axis="y", useOffset=False)
    figure.axes[0].legend()
    return figure
