"""Stops all ranks at the same iteration, on a signal or when training has diverged."""

import math
import signal
import threading
from typing import Any

from mmengine.hooks import Hook

from ..errors import Preempted, TrainingError
from .ranks import largest

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)
_PATIENCE = 10  # Iterations. In fp16 a loss may overflow now and then; the loss scaler skips those steps.


class RunGuard(Hook):
    priority = "HIGH"  # Before a checkpoint is saved.

    def __init__(self) -> None:
        self.signalled = 0  # The signal that the ranks have agreed to stop for.
        self.can_stop = False  # A loop of the user's own would not act on a signal.
        self._received = 0
        self._bad_losses = 0
        self._handlers: dict[signal.Signals, Any] = {}

    def before_train(self, runner: Any) -> None:
        if self.can_stop and threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._receive) for number in STOP_SIGNALS}

    def release_signals(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        losses = [
            float(value.detach()) for key, value in (outputs or {}).items() if "loss" in key and _is_tensor(value)
        ]
        self.signalled, bad = largest(self._received, not math.isfinite(sum(losses)))
        self._bad_losses = self._bad_losses + 1 if bad else 0
        if bad:  # The loss scaler can skip the step, but cannot undo what BatchNorm has recorded.
            self._check_weights(runner)
        if self._bad_losses >= _PATIENCE:
            raise self._diverged(runner, f"The loss was not finite {self._bad_losses} times in a row")

    def check_before_saving(self, runner: Any) -> None:
        self._check_weights(runner)
        if self._bad_losses > 1:
            raise self._diverged(runner, f"The loss was not finite {self._bad_losses} times in a row")

    def raise_if_signalled(self, runner: Any) -> None:
        largest(0)  # No rank may leave while rank 0 is still writing.
        if self.signalled and runner.iter < min(runner.max_iters, runner.stop_at):
            name = signal.Signals(self.signalled).name
            message = f"Stopped by {name} at iteration {runner.iter}. Run the same command with --resume to go on."
            raise Preempted(message, self.signalled)

    def _check_weights(self, runner: Any) -> None:
        state = runner.model.state_dict(keep_vars=True).items()
        learned = [(key, tensor) for key, tensor in state if tensor.requires_grad or "running_" in key]
        broken = next((key for key, tensor in learned if not tensor.isfinite().all()), None)
        if largest(broken is not None)[0]:
            raise self._diverged(runner, f"The weights ({broken or 'on another rank'}) are no longer finite")

    def _receive(self, number: int, _: object) -> None:
        self._received = number

    @staticmethod
    def _diverged(runner: Any, cause: str) -> TrainingError:
        return TrainingError(
            f"{cause}, after {runner.iter} iterations. The checkpoints in '{runner.work_dir}' are untouched. "
            "Check the data with `mpvit check-data`, lower the learning rate or leave out --amp, then --resume."
        )


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")
