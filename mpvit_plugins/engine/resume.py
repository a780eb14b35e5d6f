"""Finds the checkpoint to resume from, and keeps a new run away from another's checkpoints."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from mmengine import Config
from mmengine.dist import is_main_process
from mmengine.logging import print_log

from ..checkpoints.files import read_checkpoint
from ..errors import CheckpointError, ConfigError

NEWEST = "auto"
_LOCK_SECONDS = 12  # A killed job's loader workers hold the lock for a few seconds more.


class ResumePoint(NamedTuple):
    path: str
    checkpoint: dict[str, Any]


def resume_point(cfg: Config, resume: str | None) -> ResumePoint | None:
    """`resume` is a file, NEWEST, or None for a new run."""
    if resume not in (None, NEWEST):
        return _read(str(resume))
    series = _saved_series(cfg)
    if resume is None and any(series):
        raise ConfigError(
            f"'{cfg.work_dir}' holds another run's checkpoints. Add --resume to go on, or name a new --work-dir."
        )
    points = [point for files in series if (point := _first_readable(files))]
    if any(series) and not points:
        raise CheckpointError(f"No checkpoint in '{cfg.work_dir}' can be resumed. Move them away to start afresh.")
    return max(points, key=lambda point: point.checkpoint["meta"]["iter"], default=None)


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


def _saved_series(cfg: Config) -> list[list[Path]]:
    """The run's checkpoints, newest first, in one list for each way of naming them."""
    hook = (cfg.get("default_hooks") or {}).get("checkpoint") or {}
    folder = Path(cfg.work_dir).absolute()
    if hook.get("out_dir") and Path(hook["out_dir"]).absolute() != folder:
        folder = Path(hook["out_dir"], folder.name)
    series = []
    for template in {"iter_{}.pth", "epoch_{}.pth", hook.get("filename_tmpl") or "iter_{}.pth"}:
        pattern = r"(\d+)".join(map(re.escape, re.split(r"\{.*?\}", template)))
        numbered = [(int(match[1]), file) for file in folder.glob("*") if (match := re.fullmatch(pattern, file.name))]
        series.append([file for _, file in sorted(numbered, reverse=True)])
    return series


def _first_readable(files: list[Path]) -> ResumePoint | None:
    for file in files:
        try:
            return _read(str(file))
        except CheckpointError as error:
            print_log(f"{error} Falling back to the checkpoint before it.", "current", level=30)
    return None


def _read(path: str) -> ResumePoint:
    checkpoint = read_checkpoint(path)
    if not {"meta", "message_hub", "optimizer"} <= checkpoint.keys():
        raise CheckpointError(f"'{path}' holds no optimiser state to resume. To start from its weights, set load_from.")
    checkpoint["meta"].pop("config", None)  # Upstream would run this text as Python.
    return ResumePoint(path, checkpoint)
