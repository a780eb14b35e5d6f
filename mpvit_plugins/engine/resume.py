"""Finds the checkpoint to resume from, and keeps a new run away from another's checkpoints."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from mmengine import Config
from mmengine.dist import is_main_process
from mmengine.logging import print_log
from mmengine.runner import find_latest_checkpoint

from ..checkpoints.files import read_checkpoint
from ..errors import CheckpointError, ConfigError

NEWEST = "auto"
_LOCK_SECONDS = 12  # A killed job's loader workers hold the lock for a few seconds more.


class ResumePoint(NamedTuple):
    path: str
    checkpoint: dict[str, Any]


def resume_point(cfg: Config, resume: str | None) -> ResumePoint | None:
    """`resume` is a file, NEWEST, or None for a new run."""
    series = _saved_series(cfg)
    if resume not in (None, NEWEST):
        point = _read(str(resume))
        newest = _newest(series)
        if newest and Path(newest.path).resolve() != Path(point.path).resolve():
            raise ConfigError(
                f"Resuming from '{resume}' would overwrite the run that reached '{newest.path}'. "
                "Name a new --work-dir, or give --resume alone to go on with that run."
            )
        return point
    if "://" in checkpoint_folder(cfg) and (latest := find_latest_checkpoint(cfg.work_dir)):
        series = [[latest]]  # Upstream's note of its last upload.
    if resume is None and any(series):
        raise ConfigError(
            f"'{cfg.work_dir}' holds another run's checkpoints. Add --resume to go on, or name a new --work-dir."
        )
    newest = _newest(series)
    if any(series) and not newest:
        raise CheckpointError(f"No checkpoint in '{cfg.work_dir}' can be resumed. Move them away to start afresh.")
    return newest


def checkpoint_folder(cfg: Config) -> str:
    """By the rule of upstream's CheckpointHook."""
    work_dir, out_dir = os.path.abspath(cfg.work_dir), _hook(cfg).get("out_dir")
    return work_dir if out_dir in (None, work_dir) else os.path.join(out_dir, os.path.basename(work_dir))


@contextmanager
def keeping_configured_rates(runner: Any) -> Iterator[None]:
    """Resuming overwrites the learning rates. If the config's have changed, this carries the change over."""
    wrappers = [*runner.optim_wrapper.values()] if hasattr(runner.optim_wrapper, "values") else [runner.optim_wrapper]
    configured = [[group.get("initial_lr", group["lr"]) for group in wrapper.param_groups] for wrapper in wrappers]
    yield
    schedulers = runner.param_schedulers or []
    schedulers = [*chain(*schedulers.values())] if isinstance(schedulers, dict) else schedulers
    for wrapper, rates in zip(wrappers, configured, strict=True):
        stored = [group.get("initial_lr", group["lr"]) for group in wrapper.param_groups]
        if stored == rates:
            continue
        runner.logger.warning(f"The base learning rate changes from the checkpoint's {stored[-1]} to {rates[-1]}.")
        for group, old, new in zip(wrapper.param_groups, stored, rates, strict=True):
            group["lr"] = group["lr"] * new / old if old else new
            if "initial_lr" in group:
                group["initial_lr"] = new
        for scheduler in schedulers:
            if scheduler.optimizer is wrapper and scheduler.param_name == "lr":
                scheduler.base_values = rates


@contextmanager
def owning(work_dir: str) -> Iterator[None]:
    """Keeps a second job out of the folder while this one trains."""
    lock = FileLock(Path(work_dir, ".lock"))
    if is_main_process():
        try:
            Path(work_dir).mkdir(parents=True, exist_ok=True)
            with suppress(NotImplementedError):  # Some cluster file systems have no locks.
                lock.acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise ConfigError(f"Another job is training in '{work_dir}'. Name a new --work-dir.") from None
        except OSError as error:
            raise ConfigError(f"Cannot write to '{work_dir}': {error.strerror}. Name another --work-dir.") from None
    try:
        yield
    finally:
        lock.release()


def _hook(cfg: Config) -> dict[str, Any]:
    return (cfg.get("default_hooks") or {}).get("checkpoint") or {}


def _saved_series(cfg: Config) -> list[list[str]]:
    """The run's checkpoints, newest first, in one list for each way of naming them."""
    hook, folder = _hook(cfg), Path(checkpoint_folder(cfg))
    series = []
    for template in {"iter_{}.pth", "epoch_{}.pth", hook.get("filename_tmpl") or "iter_{}.pth"}:
        pattern = r"(\d+)".join(map(re.escape, re.split(r"\{.*?\}", template)))
        numbered = [(int(match[1]), file) for file in folder.glob("*") if (match := re.fullmatch(pattern, file.name))]
        series.append([str(file) for _, file in sorted(numbered, reverse=True)])
    return series


def _newest(series: list[list[str]]) -> ResumePoint | None:
    points = [point for files in series if (point := _first_readable(files))]
    return max(points, key=lambda point: point.checkpoint["meta"]["iter"], default=None)


def _first_readable(files: list[str]) -> ResumePoint | None:
    for file in files:
        try:
            return _read(file)
        except CheckpointError as error:
            print_log(f"{error} Falling back to the checkpoint before it.", "current", level=30)
    return None


def _read(path: str) -> ResumePoint:
    checkpoint = read_checkpoint(path)
    if not {"meta", "message_hub", "optimizer"} <= checkpoint.keys():
        raise CheckpointError(f"'{path}' holds no optimiser state to resume. To start from its weights, set load_from.")
    checkpoint["meta"].pop("config", None)  # Upstream would run this text as Python.
    return ResumePoint(path, checkpoint)
