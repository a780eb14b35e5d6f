"""Joins a job's processes, and lets them agree on things."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import all_reduce, broadcast_object_list, gather_object, init_dist, is_distributed, is_main_process

from ..errors import ConfigError, Preempted

Result = TypeVar("Result")


def on_cpu() -> bool:
    return get_device() == "cpu"


@contextmanager
def joined(cfg: Config) -> Iterator[None]:
    """The job's process group. After an error it is left standing, since the other ranks may never arrive."""
    _join(cfg)
    try:
        yield
    except Preempted:
        _leave()
        raise
    _leave()


def _leave() -> None:
    if is_distributed():  # Otherwise gloo's threads can abort the process as it exits.
        # PyTorch 2.1 holds the GIL while it ends those threads, and they need it to free a tensor. A barrier keeps
        # the last collectives' tensors alive, so holding it leaves them to this thread.
        barrier: Any = dist.barrier(async_op=True)
        barrier.wait()
        dist.destroy_process_group()


def _join(cfg: Config) -> None:
    """Starts the process group: the config's backend (NCCL) on GPUs, and gloo on a machine without any."""
    launcher, dist_cfg = cfg.launcher, dict((cfg.get("env_cfg") or {}).get("dist_cfg") or {})
    if launcher == "none" or is_distributed():
        return
    if launcher == "slurm":
        _read_slurm_environment()
    if "RANK" not in os.environ and launcher != "mpi":
        raise ConfigError(f"--launcher {launcher} needs that launcher's environment. Use tools/dist_train.sh instead.")
    if on_cpu():
        dist.init_process_group("gloo", timeout=timedelta(seconds=dist_cfg.get("timeout", 1800)))
        if is_main_process():
            print(f"No GPU found: running {dist.get_world_size()} process(es) on the CPU, over gloo.", flush=True)
    else:
        check_gpu_count(int(os.environ.get("LOCAL_RANK", 0)) + 1)
        init_dist(launcher, **dist_cfg)


def check_gpu_count(processes: int) -> None:
    if 0 < (found := torch.cuda.device_count()) < processes:
        raise ConfigError(
            f"Asked for {processes} GPUs, but this machine shows {found}. Ask for fewer, or check CUDA_VISIBLE_DEVICES."
        )


def from_main(function: Callable[[], Result]) -> Result:
    """Calls `function` on rank 0 alone, and returns its result on every rank."""
    box: list[Any] = [function() if is_main_process() else None]
    broadcast_object_list(box)
    return box[0]


def gather(value: Result) -> list[Result]:
    """On rank 0, every rank's value. Elsewhere, nothing."""
    return gather_object(value) or []


def largest(*values: int) -> list[int]:
    """Each value's maximum over the ranks. No rank returns before all have called."""
    tensor = torch.tensor(values)
    all_reduce(tensor, "max")
    return tensor.tolist()


def _read_slurm_environment() -> None:
    env = os.environ
    if "SLURM_PROCID" not in env:
        raise ConfigError("--launcher slurm must run under srun. Use tools/slurm_train.sh or tools/slurm_test.sh.")
    env.update(RANK=env["SLURM_PROCID"], WORLD_SIZE=env["SLURM_NTASKS"], LOCAL_RANK=env["SLURM_LOCALID"])
    if "MASTER_ADDR" not in env:
        nodes = env.get("SLURM_STEP_NODELIST") or env["SLURM_NODELIST"]
        env["MASTER_ADDR"] = subprocess.check_output(["scontrol", "show", "hostnames", nodes], text=True).split()[0]
    # A port of the job step's own, below the range that the kernel hands out, so that jobs can share a node.
    step = int(env["SLURM_JOB_ID"]) * 7 + int(env.get("SLURM_STEP_ID", 0))
    env.setdefault("MASTER_PORT", env.get("PORT") or str(15000 + step % 15000))
