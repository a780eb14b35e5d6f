"""Slurm signals every process of a job. A loader worker obeys only its rank, which needs it until it has saved."""

import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from .guard import STOP_SIGNALS


def shield_workers(loader: Any) -> None:
    if loader.num_workers and hasattr(signal, "sigtimedwait"):  # macOS lacks it.
        loader._get_iterator = partial(_with_signals_blocked, loader._get_iterator)
        loader.worker_init_fn = partial(_start_worker, os.getpid(), loader.worker_init_fn)


def _with_signals_blocked(start_workers: Callable[[], Any]) -> Any:
    """The workers inherit the mask, so they are shielded from their first moment."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return start_workers()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(rank_pid: int, then: Callable[[int], None] | None, worker: int) -> None:
    parent = os.getppid()

    def obey_rank() -> None:
        # Once its rank is killed, a worker can wait forever on a full pipe, and would keep the work folder locked.
        while os.getppid() == parent:
            if (received := signal.sigtimedwait(STOP_SIGNALS, 0.5)) and received.si_pid == rank_pid:
                break
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # A forkserver's children do not inherit it.
    threading.Thread(target=obey_rank, daemon=True).start()
    if then:
        then(worker)
