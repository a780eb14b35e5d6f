"""Draws a run's loss and validation scores."""

import json
import re
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import master_only
from mmengine.hooks import Hook

from ..atomic import replacing

_DETAILS = re.compile(r"_(s|m|l|75)$|precision$|time$")  # COCO's finer scores would crowd the plot.


class PlotHook(Hook):
    """Keeps each validation's scores in history.json, which outlasts a resume, and draws curves.png from it."""

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict[str, Any] | None = None) -> None:
        scores = {key: float(value) for key, value in (metrics or {}).items() if isinstance(value, Real)}
        history = _history(runner) | {runner.iter: scores}
        with replacing(Path(runner.work_dir, "history.json")) as part:
            part.write_text(json.dumps(history, indent=1) + "\n")

    @master_only
    def after_train(self, runner: Any) -> None:
        from matplotlib.figure import Figure

        figure = Figure((11, 4), layout="constrained")
        loss_axes, score_axes = figure.subplots(1, 2, sharex=True)
        if recorded := runner.message_hub.log_scalars.get("train/loss"):
            losses = recorded.data[0]
            steps = np.arange(len(losses)) + runner.iter + 1 - len(losses)
            groups = min(len(losses), 400)
            means = ([part.mean() for part in np.array_split(values, groups)] for values in (steps, losses))
            loss_axes.plot(*means, marker="." if groups < 20 else None)
            loss_axes.set_yscale("log" if losses.min() > 0 else "linear")
        history = _history(runner)
        for name in dict.fromkeys(name for scores in history.values() for name in scores if not _DETAILS.search(name)):
            points = [(step, scores[name]) for step, scores in history.items() if name in scores]
            score_axes.plot(*zip(*points, strict=True), marker="o", label=name.replace("$", r"\$"))
        if score_axes.lines:
            score_axes.legend()
        loss_axes.set(title="Training loss", xlabel="iteration")
        score_axes.set(title="Validation", xlabel="iteration")
        with replacing(Path(runner.work_dir, "curves.png")) as part:
            figure.savefig(part, format="png")


def _history(runner: Any) -> dict[int, dict[str, float]]:
    """Up to now: a run that was resumed from an earlier checkpoint has left later entries behind."""
    file = Path(runner.work_dir, "history.json")
    stored = json.loads(file.read_text()) if file.exists() else {}
    return {int(step): scores for step, scores in stored.items() if int(step) <= runner.iter}
