"""`python -m mpvit_plugins.engine.launch GPUS COMMAND ...`: torchrun, with short errors and time to save on a signal.

The launcher and its workers share a temporary folder, which holds each worker's pid and any error.
"""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import ConfigError, UserError

_FOLDER = "MPVIT_LAUNCH_FOLDER"


def enlist() -> None:
    """In a worker: lets the launcher signal this process, and ends it once the launcher or another worker has died."""
    if _FOLDER not in os.environ:
        return
    folder, launcher = Path(os.environ[_FOLDER]), os.getppid()
    (folder / f"{os.getpid()}.pid").touch()

    def watch() -> None:
        while os.getppid() == launcher and not any(folder.glob("*.error")):
            time.sleep(0.5)
        time.sleep(3)  # A rank that waits in NCCL notices nothing; the others have left by now.
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def report(message: str) -> None:
    """Shows a worker's last words. Under the launcher, only the first worker's appear, and once."""
    if _FOLDER in os.environ:
        with suppress(OSError):
            Path(os.environ[_FOLDER], f"{time.time_ns()}.error").write_text(message)
            return
    print(message, file=sys.stderr)


def launch(gpus: str, command: list[str]) -> int:
    from torch.distributed.elastic.multiprocessing import api
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import parse_args, run

    from .ranks import check_gpu_count

    if not gpus.isdecimal() or int(gpus) < 1:
        raise ConfigError(f"GPUS must be the number of processes on this machine, not '{gpus}'.")
    check_gpu_count(int(gpus))
    arguments = parse_args(
        [*_rendezvous(), f"--nproc_per_node={gpus}", "--monitor_interval=0.2", "--max_restarts=0"]
        + ["-m", "mpvit_plugins", *command, "--launcher", "pytorch"]
    )
    os.environ.setdefault("OMP_NUM_THREADS", str(_threads_each(int(gpus))))
    os.environ.setdefault("MKL_NUM_THREADS", os.environ["OMP_NUM_THREADS"])
    logging.disable()  # torchrun's account of a failure would bury the worker's own.
    with TemporaryDirectory(prefix="mpvit-") as folder:
        os.environ[_FOLDER] = folder
        # torchrun's own handler would kill the workers 30 s after a SIGTERM, whether they have saved or not.
        api._terminate_process_handler = _forward_signal  # type: ignore[assignment]
        signal.signal(signal.SIGUSR1, _forward_signal)
        try:
            run(arguments)
            return 0
        except ChildFailedError as failed:
            ended, errors = failed.failures, [file.read_text() for file in sorted(Path(folder).glob("*.error"))]
        except Exception as error:  # Each rendezvous backend has errors of its own.
            raise ConfigError(f"The processes could not start: {error}\nCheck NNODES, MASTER_ADDR and PORT.") from error
    for rank, failure in ended.items():
        if failure.exitcode < 0 and (failure.exitcode != -signal.SIGTERM or not errors):
            hint = " That usually means that memory ran out." if failure.exitcode == -signal.SIGKILL else ""
            errors = [f"Error: rank {rank} was ended by {failure.signal_name()}.{hint}"]
    print(errors[0] if errors else "Error: a process failed; its output is above.", file=sys.stderr)
    return max(1, *(failure.exitcode for failure in ended.values()))


def _rendezvous() -> list[str]:
    env = {name: os.environ.get(name) for name in ("NNODES", "NODE_RANK", "MASTER_ADDR", "PORT")}
    if (env["NNODES"] or "1") == "1" and not env["PORT"]:  # Any free port, so that jobs can share a machine.
        return ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    return [
        f"--nnodes={env['NNODES'] or 1}",
        f"--node_rank={env['NODE_RANK'] or 0}",
        f"--master_addr={env['MASTER_ADDR'] or '127.0.0.1'}",
        f"--master_port={env['PORT'] or 29500}",
    ]


def _threads_each(processes: int) -> int:
    import torch

    return 1 if torch.cuda.device_count() else max(1, torch.get_num_threads() // processes)


def _forward_signal(number: int, _: object) -> None:
    workers = list(Path(os.environ[_FOLDER]).glob("*.pid"))
    for worker in workers:
        with suppress(ProcessLookupError):
            os.kill(int(worker.stem), number)
    if not workers:
        sys.exit(128 + number)


if __name__ == "__main__":
    try:
        sys.exit(launch(sys.argv[1], sys.argv[2:]))
    except UserError as error:
        sys.exit(f"Error: {error}")
