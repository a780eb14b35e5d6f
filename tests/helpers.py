"""What several test files need."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch

from .parity import recipe

ROOT = Path(__file__).parents[1]


def parity_cases(name):
    return json.loads((recipe.HERE / f"{name}.json").read_text())


def parity_weights(layout, salt=""):
    return {key: torch.from_numpy(value) for key, value in recipe.state_dict(layout, salt).items()}


def relative_error(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def processes():
    """Two, unless there is exactly one GPU."""
    return 1 if torch.cuda.device_count() == 1 else 2


def scores(work_dir):
    return json.loads((work_dir / "metrics.json").read_text())


def environment(**variables):
    return {**os.environ, "PYTHON": sys.executable, **{key: str(value) for key, value in variables.items()}}


def run(*command, fails=False, cwd=ROOT, timeout=900, **variables):
    """Runs a program, and returns all that it printed."""
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
    assert bool(done.returncode) == fails, done.stdout[-6000:]
    return done.stdout


def mpvit(*arguments):
    """Runs a command in this process, which saves importing a toolbox again. A user's mistake raises its UserError."""
    from mpvit_plugins.cli import execute

    execute([str(argument) for argument in arguments])


class SquashedNorm(torch.nn.BatchNorm2d):
    """A BatchNorm with its own forward pass, which folding would skip."""

    def forward(self, x):
        return super().forward(x).tanh()
