import json
import resource
import shutil
import sys

import pytest
import torch
from filelock import FileLock
from mmengine.dataset import BaseDataset
from mmengine.registry import OPTIM_WRAPPERS

from mpvit_plugins.checkpoints.files import read_checkpoint
from mpvit_plugins.engine import resume
from mpvit_plugins.errors import CheckpointError, ConfigError, Preempted, TrainingError, UserError

from ..faults import fault
from ..helpers import mpvit, run, scores
from ..tiny import SHAPES, read_weights, same_weights, tiny_config

EVERY_TWO = dict(default_hooks__checkpoint=dict(by_epoch=False, interval=2, max_keep_ckpts=2))


def saved(work):
    return sorted(file.name for file in work.glob("*.pth"))


@pytest.fixture
def train(tmp_path, scenes):
    """Trains a tiny UperNet in tmp_path/run, saving every two iterations."""

    def train(*arguments, **options):
        config = tiny_config("upernet_mpvit_s", tmp_path, scenes, **{**EVERY_TWO, **options})
        mpvit("train", config, "--work-dir", tmp_path / "run", *arguments)

    return train


@pytest.mark.parametrize("name", ["maskrcnn_mpvit_s_3x", "upernet_mpvit_s", "imagenet_mpvit_s"])
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path, shapes, scenes, colours, monkeypatch):
    """The classifier counts epochs of five batches, so it stops inside an epoch and at the end of one."""
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "cpu")  # GPUs do not repeat their sums exactly.
    data = {"m": (shapes, SHAPES), "u": (scenes,), "i": ()}[name[0]]
    own = ["--train-data", colours, "--val-data", colours] if name[0] == "i" else []
    config = tiny_config(name, tmp_path, *data)
    mpvit("train", config, *own, "--work-dir", tmp_path / "whole", "--max-iters", 8)
    config = tiny_config(name, tmp_path, *data, randomness__seed=None)
    for stop in (3, 5, 8):
        seed = ["--cfg-options", "randomness.seed=0"] if stop == 3 else []  # Later the checkpoint gives it.
        mpvit("train", config, *own, "--work-dir", tmp_path / "broken", "--resume", "--max-iters", stop, *seed)
    whole, broken = (read_checkpoint(tmp_path / folder / "iter_8.pth") for folder in ("whole", "broken"))
    assert same_weights(whole["state_dict"], broken["state_dict"])
    torch.testing.assert_close(whole["optimizer"]["state"], broken["optimizer"]["state"], rtol=0, atol=0)
    assert whole["param_schedulers"] == broken["param_schedulers"]
    assert scores(tmp_path / "whole") == scores(tmp_path / "broken")
    assert list(json.loads((tmp_path / "broken/history.json").read_text())) == ["3", "5", "8"]
    assert (tmp_path / "broken/curves.png").stat().st_size > 5000


def test_skipped_batches_are_not_loaded(train, monkeypatch):
    train("--max-iters", 6)
    loaded, prepare = [], BaseDataset.prepare_data
    monkeypatch.setattr(BaseDataset, "prepare_data", lambda self, i: loaded.append(i) or prepare(self, i))
    train("--max-iters", 7, "--resume")
    assert len(loaded) == 2 + 3  # One batch, and the validation.


@pytest.mark.skipif(torch.__version__ < "2.3", reason="this PyTorch has no loss scaler for CPUs")
def test_the_loss_scale_is_restored(train, tmp_path, device, monkeypatch):
    from mmengine.optim.optimizer import amp_optimizer_wrapper as amp

    if device == "cpu":  # Upstream's real wrapper, on PyTorch's scaler for CPUs.
        monkeypatch.setattr(amp, "is_cuda_available", lambda: True)
        monkeypatch.setattr(amp, "GradScaler", lambda **options: torch.amp.GradScaler("cpu", **options))
        if torch.cuda.is_available():
            pytest.skip("the run would use the GPU")
    OPTIM_WRAPPERS.register_module("ScalingWrapper", True, amp.AmpOptimWrapper)
    wrapper = dict(
        optim_wrapper__type="ScalingWrapper", optim_wrapper__loss_scale=dict(init_scale=1.0, growth_interval=1)
    )
    train("--max-iters", 2, **wrapper)
    train("--max-iters", 4, "--resume", **wrapper)
    assert read_checkpoint(tmp_path / "run/iter_4.pth")["optimizer"]["loss_scaler"]["scale"] == 16


def test_one_command_line_serves_a_requeued_job(train, tmp_path, segmenter):
    """The first start takes load_from. Later ones need neither it nor the pretrained file."""
    start = shutil.copy(segmenter.checkpoint, tmp_path / "start.pth")
    options = dict(load_from=str(start), model__backbone__init_cfg=dict(type="Pretrained", checkpoint="absent.pth"))
    train("--resume", "--max-iters", 2, **options)
    key = "backbone.stem.0.conv.weight"
    torch.testing.assert_close(read_weights(tmp_path / "run/iter_2.pth")[key], read_weights(start)[key])
    start.unlink()
    train("--resume", "--max-iters", 4, **options)
    train("--resume", "--max-iters", 4, **options)
    assert saved(tmp_path / "run") == ["iter_2.pth", "iter_4.pth"]


def test_a_new_run_never_overwrites_another(train, tmp_path, monkeypatch):
    train("--max-iters", 2)
    before = (tmp_path / "run/iter_2.pth").read_bytes()
    with pytest.raises(ConfigError, match="another run's checkpoints. Add --resume"):
        train("--max-iters", 2)
    monkeypatch.setattr(resume, "_LOCK_SECONDS", 0)
    with FileLock(tmp_path / "run/.lock"), pytest.raises(ConfigError, match="Another job is training"):
        train("--max-iters", 4, "--resume")
    assert (tmp_path / "run/iter_2.pth").read_bytes() == before


def test_a_damaged_checkpoint_falls_back_to_the_one_before(train, tmp_path, capsys):
    train("--max-iters", 4)
    older, newest = tmp_path / "run/iter_2.pth", tmp_path / "run/iter_4.pth"
    whole = read_weights(newest)
    newest.write_bytes(newest.read_bytes()[:50_000])
    train("--max-iters", 4, "--resume")
    assert "iter_4.pth' is cut off" in capsys.readouterr().out
    torch.testing.assert_close(read_weights(newest), whole, atol=1e-5, rtol=1e-3)
    for file in (older, newest):
        file.write_bytes(b"")
    with pytest.raises(CheckpointError, match="No checkpoint in .* can be resumed"):
        train("--max-iters", 4, "--resume")


def test_a_full_disk_leaves_the_last_checkpoint(train, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(UserError, match="Could not write .*iter_4.pth"):
            train("--max-iters", 4, default_hooks__checkpoint__max_keep_ckpts=1, **fault("fill_disk", 3))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.name for file in (tmp_path / "run").glob("*iter_*")] == ["iter_2.pth"]
    assert read_checkpoint(tmp_path / "run/iter_2.pth")["meta"]["iter"] == 2


def test_death_in_the_middle_of_a_write_leaves_the_last_checkpoint(train, tmp_path, scenes):
    saving = dict(by_epoch=False, interval=2, max_keep_ckpts=1)
    options = dict(default_hooks__checkpoint=saving, **fault("die_while_saving", 3))
    config = tiny_config("upernet_mpvit_s", tmp_path, scenes, **options)
    run(sys.executable, "tools/train.py", config, "--work-dir", tmp_path / "run", "--max-iters", 4, fails=True)
    assert saved(tmp_path / "run") == ["iter_2.pth"]
    assert (tmp_path / "run/.iter_4.pth.part").stat().st_size == 100_000
    train("--max-iters", 3, "--resume")
    assert not list((tmp_path / "run").glob(".*.part"))


def test_a_killed_jobs_loader_workers_end_and_free_the_folder(tmp_path, shapes):
    """Large masks fill the workers' pipe. `run` returns only when no process holds its output open."""
    options = dict(train_dataloader__num_workers=2, **fault("sigkill", 1))
    config = tiny_config("maskrcnn_mpvit_s", tmp_path, shapes, SHAPES, 640, **options)
    run(sys.executable, "tools/train.py", config, "--work-dir", tmp_path, fails=True, timeout=300)
    with FileLock(tmp_path / ".lock", timeout=0) as lock:
        assert lock.is_locked


@pytest.mark.parametrize("signal", ["sigterm", "sigusr1"])
def test_a_signal_saves_and_stops(train, tmp_path, signal):
    with pytest.raises(Preempted, match=f"{signal.upper()} at iteration 3"):
        train("--max-iters", 9, **fault(signal, 3))
    assert saved(tmp_path / "run") == ["iter_2.pth", "iter_3.pth"]


@pytest.mark.parametrize(
    ("poison", "interval", "message"),
    [
        ("poison_loss", 2, "weights .* no longer finite"),
        ("poison_reported_loss", 2, "not finite 2 times"),
        ("poison_reported_loss", 50, "not finite 10 times"),
    ],
)
def test_a_poisoned_loss_cannot_replace_a_good_checkpoint(train, tmp_path, poison, interval, message):
    train("--max-iters", 2)
    options = dict(
        default_hooks__checkpoint=dict(by_epoch=False, interval=interval, max_keep_ckpts=1), **fault(poison, 3)
    )
    with pytest.raises(TrainingError, match=message):
        train("--resume", "--max-iters", 40, **options)
    assert saved(tmp_path / "run") == ["iter_2.pth"]


def test_ema_and_best_checkpoints_survive_a_resume(train, tmp_path):
    options = dict(custom_hooks=[dict(type="EMAHook")], default_hooks__checkpoint__save_best="mIoU")
    train("--max-iters", 2, **options)
    train("--max-iters", 4, "--resume", **options)
    assert read_checkpoint(tmp_path / "run/iter_4.pth")["ema_state_dict"]["steps"] == 4
    assert len(list((tmp_path / "run").glob("best_*.pth"))) == 1
    mpvit("test", tmp_path / "upernet_mpvit_s.py", tmp_path / "run/iter_4.pth", "--work-dir", tmp_path / "test")
    assert scores(tmp_path / "test") == scores(tmp_path / "run")


def rates(checkpoint):
    return read_checkpoint(checkpoint)["optimizer"]["param_groups"][0]["lr"]


def test_a_changed_learning_rate_takes_effect_on_resume(train, tmp_path):
    train("--max-iters", 4)
    whole = rates(tmp_path / "run/iter_4.pth")
    (tmp_path / "run/iter_4.pth").unlink()
    train("--max-iters", 4, "--resume", optim_wrapper__optimizer__lr=6e-6)
    assert rates(tmp_path / "run/iter_4.pth") == pytest.approx(whole / 10)


def test_scaling_the_rate_counts_accumulated_batches(train, tmp_path):
    train("--max-iters", 2, "--auto-scale-lr", param_scheduler=None, optim_wrapper__accumulative_counts=4)
    assert rates(tmp_path / "run/iter_2.pth") == pytest.approx(6e-5 * 8 / 16)


def test_resuming_a_named_file_harms_no_other_run(train, tmp_path):
    best = dict(default_hooks__checkpoint__save_best="aAcc", default_hooks__checkpoint__rule="greater")
    train("--max-iters", 4, **best)
    before = saved(tmp_path / "run")
    with pytest.raises(ConfigError, match="would overwrite the run that reached .*iter_4"):
        train("--max-iters", 6, "--resume", tmp_path / "run/iter_2.pth")
    branch = "--resume", tmp_path / "run/iter_4.pth", "--work-dir", tmp_path / "branch"
    train("--max-iters", 20, *branch, optim_wrapper__optimizer__lr=1.0, **best)
    assert saved(tmp_path / "run") == before and "best_aAcc_iter_20.pth" in saved(tmp_path / "branch")


def test_other_classes_cannot_be_resumed(train, scenes):
    data = "--train-data", scenes / "images/training", scenes / "annotations/training"
    train("--max-iters", 2, *data, "--classes", *"abc")
    with pytest.raises(ConfigError, match="other classes, or in another order"):
        train("--max-iters", 4, "--resume", *data, "--classes", *"cba")


def test_scoped_type_names_and_an_out_dir_are_followed(train, tmp_path):
    hook = dict(type="mmengine.CheckpointHook", by_epoch=False, out_dir=str(tmp_path / "store"), max_keep_ckpts=-1)
    options = dict(train_cfg__type="mmengine.IterBasedTrainLoop", default_hooks__checkpoint=hook)
    train("--max-iters", 1, **options)
    with pytest.raises(ConfigError, match="another run's checkpoints"):
        train("--max-iters", 1, **options)
    assert saved(tmp_path / "store/run") == ["iter_1.pth"]
