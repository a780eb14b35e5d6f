"""When checkpoints are saved, and when old ones are removed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook


class SafeCheckpointHook(CheckpointHook):
    """Upstream removes the old checkpoint before it writes the new one. This removes it afterwards."""

    file_backend: Any
    last_ckpt: str | None
    _saved_at = -1

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        if is_main_process():
            for unfinished in Path(self.out_dir).glob(".*.pth.part"):  # Left by a job that was killed.
                unfinished.unlink()
        # A checkpoint from another folder names that run's best model, which is not ours to replace.
        if not self._is_ours(getattr(self, "best_ckpt_path", None)):
            self.best_ckpt_path = None
        best_paths = getattr(self, "best_ckpt_path_dict", {})
        best_paths.update({key: None for key, path in best_paths.items() if not self._is_ours(path)})
        self._saved_at = runner.iter  # A resumed run's checkpoint exists already.

    def save_progress(self, runner: Any, finished: bool) -> None:
        """Saves between two iterations, unless that has been done."""
        if self._saved_at == runner.iter or (finished and not self.save_last):
            return
        runner.logger.info(f"Saving checkpoint at {runner.iter} iterations")
        meta = {"epoch": runner.epoch, "iter": runner.iter}
        if not self.by_epoch:
            self._save_checkpoint_with_step(runner, runner.iter, meta)
            return
        name = f"iter_{runner.iter}.pth"
        runner.save_checkpoint(self.out_dir, name, meta=meta, backend_args=self.backend_args)
        if is_main_process():
            Path(runner.work_dir, "last_checkpoint").write_text(self.file_backend.join_path(self.out_dir, name))
        self._remove_stopping_points(runner.iter)

    def _is_ours(self, path: str | None) -> bool:
        return path is not None and Path(path).parent == Path(self.out_dir)

    def _remove_stopping_points(self, before: int) -> None:
        """Upstream's count of kept checkpoints does not see those saved in the middle of an epoch."""
        if self.by_epoch and self.max_keep_ckpts > 0 and is_main_process():
            for file in Path(self.out_dir).glob("iter_*.pth"):
                if (
                    file.stem[5:].isdecimal()
                    and int(file.stem[5:]) < before
                    and not self.filename_tmpl.startswith("iter_")
                ):
                    file.unlink()

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict[str, Any]) -> None:
        with self._removing_afterwards():
            super()._save_checkpoint_with_step(runner, step, meta)
        self._saved_at = meta["iter"]
        self._remove_stopping_points(meta["iter"])

    def _save_best_checkpoint(self, runner: Any, metrics: dict[str, Any]) -> None:
        # Upstream then rewrites the latest checkpoint, under an epoch's name even in the middle of one.
        latest = self.last_ckpt
        if self.by_epoch and getattr(runner.train_loop, "epoch_batches", 0):
            self.last_ckpt = None
        with self._removing_afterwards():
            super()._save_best_checkpoint(runner, metrics)
        self.last_ckpt = self.last_ckpt or latest

    @contextmanager
    def _removing_afterwards(self) -> Iterator[None]:
        backend = self.file_backend
        self.file_backend = postponing = _PostponedRemovals(backend)
        try:
            yield
        finally:
            self.file_backend = backend
        kept = {
            self.last_ckpt,
            getattr(self, "best_ckpt_path", None),
            *getattr(self, "best_ckpt_path_dict", {}).values(),
        }
        for path in postponing.paths - kept:
            backend.remove(path)


class _PostponedRemovals:
    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.paths: set[str] = set()

    def remove(self, path: str) -> None:
        self.paths.add(path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)
