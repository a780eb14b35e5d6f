"""Real jobs of several processes, through the scripts in tools/: over NCCL where there are GPUs."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress

import pytest
import torch

from mpvit_plugins.checkpoints.files import read_checkpoint
from mpvit_plugins.compat import uses_mmcv_lite
from mpvit_plugins.engine.launch import launch
from mpvit_plugins.errors import ConfigError

from ..faults import fault
from ..helpers import ROOT, environment, mpvit, processes, run, scores
from ..tiny import SHAPES, tiny_config

needs_two = pytest.mark.skipif(processes() < 2, reason="needs two GPUs, or none")


def start(*command, log, cwd=ROOT, **variables):
    with log.open("a") as output:
        command = [str(part) for part in command]
        return subprocess.Popen(command, cwd=cwd, env=environment(**variables), stdout=output, stderr=output)


def wait_for(condition, job, log):
    deadline = time.monotonic() + 600
    while not condition():
        assert job.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
        time.sleep(0.02)


def processes_of(work):
    listing = subprocess.run(["pgrep", "-f", str(work)], capture_output=True, text=True).stdout
    return [int(pid) for pid in listing.split()]


def send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@pytest.mark.gpu
def test_mask_rcnn_trains_validates_saves_resumes_and_tests(tmp_path, shapes):
    """With `with_cp`, frozen stages, an unused stage and AMP, DDP still gets every gradient that it waits for."""
    backbone = dict(with_cp=True, frozen_stages=1, out_indices=(0, 1, 2))
    pyramid = dict(neck=dict(in_channels=[16, 24, 32]), backbone=backbone)
    config = tiny_config("maskrcnn_mpvit_s", tmp_path, None, SHAPES, model=pyramid, train_dataloader__num_workers=1)
    work = tmp_path / "it's $(here) *"
    common = [processes(), "--data-root", shapes, "--work-dir", work]
    amp = ["--amp"] if uses_mmcv_lite() or torch.cuda.is_available() else []  # The compiled mmcv has no bf16.
    output = run("tools/dist_train.sh", config, *common, "--max-iters", 3)
    assert ("No GPU found" in output) != torch.cuda.is_available()
    assert "but the recipe's is 16" in output
    run("tools/dist_train.sh", config, *common, "--max-iters", 5, "--resume", *amp)
    checkpoint, validated = read_checkpoint(work / "iter_5.pth"), scores(work)
    assert {int(state["step"]) for state in checkpoint["optimizer"]["state"].values()} <= {3, 4, 5}  # fp16 may skip.
    assert all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values())
    (work / "metrics.json").unlink()
    run("tools/dist_test.sh", config, work / "iter_5.pth", *common, "--show-dir", work / "shown")
    assert scores(work) == validated
    assert len(list((work / "shown").iterdir())) == 5


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["upernet_mpvit_s", "imagenet_mpvit_t"])
@pytest.mark.skipif(not torch.cuda.is_available(), reason="on CPUs the next tests run these toolboxes")
def test_the_other_toolboxes_train_under_nccl(name, tmp_path, scenes, colours):
    data = ["--data-root", scenes] if "upernet" in name else ["--train-data", colours, "--val-data", colours]
    config = tiny_config(name, tmp_path)
    run("tools/dist_train.sh", config, processes(), *data, "--work-dir", tmp_path, "--max-iters", 3, "--amp")
    assert scores(tmp_path)


@pytest.mark.skipif(torch.cuda.is_available(), reason="two nodes on one machine would share a GPU")
def test_two_nodes_that_share_no_folder_score_like_one_process(tmp_path, scenes):
    """There are three validation images, and one training image a process."""
    config = tiny_config("upernet_mpvit_s", tmp_path, scenes, train_dataloader__batch_size=1)
    for stop in (2, 4):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        jobs = []
        for node in "01":
            (home := tmp_path / node).mkdir(exist_ok=True)
            command = ROOT / "tools/dist_train.sh", config, 1, "--work-dir", "run", "--resume", "--max-iters", stop
            cluster = dict(NNODES=2, NODE_RANK=node, PORT=port, TMPDIR=home)
            jobs.append(start(*command, log=tmp_path / "log", cwd=home, **cluster))
        assert [job.wait(600) for job in jobs] == [0, 0], (tmp_path / "log").read_text()[-4000:]
    mpvit("test", config, tmp_path / "0/run/iter_4.pth", "--work-dir", tmp_path / "one")
    assert scores(tmp_path / "0/run") == scores(tmp_path / "one")


@needs_two
def test_two_jobs_share_a_machine_and_each_saves_on_its_signal(tmp_path, colours):
    """One gets SIGUSR1 at its launcher. The other gets SIGTERM in every process, as Slurm sends it."""
    options = dict(train_dataloader__num_workers=1, train_cfg__max_epochs=10**5, default_hooks__checkpoint__interval=2)
    config, log = tiny_config("imagenet_mpvit_t", tmp_path, **options), tmp_path / "log"
    works = [tmp_path / "first", tmp_path / "second"]
    jobs = [
        start("tools/dist_train.sh", config, count, "--train-data", colours, "--work-dir", work, log=log)
        for count, work in enumerate(works, 1)
    ]
    try:
        for job, work in zip(jobs, works, strict=True):
            wait_for((work / "last_checkpoint").exists, job, log)
        jobs[0].send_signal(signal.SIGUSR1)
        send(processes_of(works[1]), signal.SIGTERM)
        assert [job.wait(300) for job in jobs] == [128 + signal.SIGUSR1, 128 + signal.SIGTERM], log.read_text()[-4000:]
    finally:
        send(processes_of(tmp_path), signal.SIGKILL)
    for name, work in zip(("SIGUSR1", "SIGTERM"), works, strict=True):
        iteration = read_checkpoint((work / "last_checkpoint").read_text())["meta"]["iter"]
        assert f"Stopped by {name} at iteration {iteration}." in log.read_text()
    assert "Traceback" not in log.read_text()


@needs_two
@pytest.mark.parametrize(
    ("name", "message"), [("crash", "this rank's own error"), ("sigkill", "rank 1 was ended by SIGKILL")]
)
def test_when_one_rank_dies_all_end_with_its_error(tmp_path, colours, name, message):
    config = tiny_config("imagenet_mpvit_t", tmp_path, **fault(name, 2, rank=1))
    output = run("tools/dist_train.sh", config, 2, "--train-data", colours, "--work-dir", tmp_path, fails=True)
    assert message in output.strip().splitlines()[-1]
    assert not processes_of(tmp_path)


def test_a_users_mistake_appears_once_and_without_a_traceback(tmp_path):
    config = "configs/mpvit/maskrcnn_mpvit_s.py"
    output = run("tools/dist_train.sh", config, processes(), "--data-root", tmp_path / "nowhere", fails=True)
    assert output.count("nowhere/' does not exist. Pass --data-root") == 1
    assert "Traceback" not in output and len(output.splitlines()) < 6


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(ConfigError, match="Asked for 8 GPUs, but this machine shows 2"):
        launch("8", ["train"])


def test_the_slurm_scripts_pass_arguments_as_text(tmp_path):
    (tmp_path / "srun").write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    (tmp_path / "srun").chmod(0o755)
    path, odd = f"{tmp_path}:{os.environ['PATH']}", "a b; $(c) *"
    lines = run("tools/slurm_train.sh", "gpu", odd, odd, odd, "--amp", PATH=path, GPUS=16).splitlines()
    assert {f"--job-name={odd}", "--ntasks=16", "--ntasks-per-node=8", "--gres=gpu:8"} <= set(lines)
    assert lines[-6:] == ["train", odd, f"--work-dir={odd}", "--amp", "--launcher", "slurm"]
    lines = run("tools/slurm_test.sh", "gpu", "job", odd, odd, PATH=path).splitlines()
    assert lines[-5:] == ["test", odd, odd, "--launcher", "slurm"]


@pytest.mark.slow
@pytest.mark.skipif(
    not shutil.which("srun") or "SLURM_TEST_PARTITION" not in os.environ, reason="set SLURM_TEST_PARTITION"
)
def test_trains_and_tests_under_a_real_slurm(tmp_path, scenes):
    config, partition = tiny_config("upernet_mpvit_s", tmp_path, scenes), os.environ["SLURM_TEST_PARTITION"]
    cluster = dict(GPUS=2, CPUS_PER_TASK=1, GRES=os.environ.get("GRES", "none"))
    run("tools/slurm_train.sh", partition, "train", config, tmp_path, "--max-iters", 3, **cluster)
    run(
        "tools/slurm_test.sh",
        partition,
        "test",
        config,
        tmp_path / "iter_3.pth",
        "--work-dir",
        tmp_path / "t",
        **cluster,
    )
    assert scores(tmp_path) == scores(tmp_path / "t")


@pytest.mark.slow
@needs_two
def test_twenty_kills_lose_no_checkpoint(tmp_path, scenes):
    """Saving at every iteration makes it likely that a kill meets a write."""
    saving = dict(by_epoch=False, interval=1, max_keep_ckpts=1)
    config = tiny_config(
        "upernet_mpvit_s", tmp_path, scenes, default_hooks__checkpoint=saving, train_cfg__max_iters=10**5
    )
    work, log, rng, reached = tmp_path / "run", tmp_path / "log", random.Random(0), 0
    command = "tools/dist_train.sh", config, 2, "--resume", "--work-dir"

    def newest():
        return max((int(file.stem[5:]) for file in work.glob("iter_*.pth")), default=0)

    for _ in range(20):
        job = start(*command, work, log=log)
        wait_for(lambda reached=reached: newest() > reached, job, log)
        time.sleep(rng.uniform(0, 1))
        finished, victims = newest(), processes_of(work)
        send(victims if rng.random() < 0.5 else [rng.choice(victims)], signal.SIGKILL)
        job.wait(120)
        while processes_of(work):
            time.sleep(0.1)
        reached = newest()
        assert reached >= finished
        assert all(read_checkpoint(file)["meta"]["iter"] == int(file.stem[5:]) for file in work.glob("iter_*.pth"))
    run(*command, work, "--max-iters", reached + 2)
    run(*command, tmp_path / "unbroken", "--max-iters", reached + 2)
    results = [read_checkpoint(folder / f"iter_{reached + 2}.pth") for folder in (work, tmp_path / "unbroken")]
    assert [result["meta"]["iter"] for result in results] == [reached + 2] * 2
    torch.testing.assert_close(*(result["state_dict"] for result in results))
