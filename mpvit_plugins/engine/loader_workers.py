"""Slurm signals every process of a job. A loader worker obeys only its rank, which needs it until it has saved."""

import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from .guard import STOP_SIGNALS


def shield_workers(loader: Any) -> None:
    if loader.num_workers and hasattr(signal, "sigwaitinfo"):  # macOS lacks it.
        loader._get_iterator = partial(_with_signals_blocked, loader._get_iterator)
        loader.worker_init_fn = partial(_start_worker, loader.worker_init_fn)


def _with_signals_blocked(start_workers: Callable[[], Any]) -> Any:
    """The workers inherit the mask, so they are shielded from their first moment."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return start_workers()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(then: Callable[[int], None] | None, worker: int) -> None:
    def obey_parent() -> None:
        while signal.sigwaitinfo(STOP_SIGNALS).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # A forkserver's children do not inherit it.
    threading.Thread(target=obey_parent, daemon=True).start()
    if then:
        then(worker)
