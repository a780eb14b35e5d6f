import json

import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner
from PIL import Image

from mpvit_plugins import NLSN, config_path
from mpvit_plugins.checkpoints.files import read_checkpoint
from mpvit_plugins.errors import ConfigError, DataError, MissingFileError

from ...helpers import mpvit, processes, run
from ...nlsn_helpers import (
    SMALL,
    TINY,
    TINY_OPTIONS,
    photo,
    repeated,
    repeating_checkpoint,
    save,
    write_div2k,
    write_set,
)

pytest.importorskip("mmagic")


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def tiny_config():
    cfg = Config.fromfile(SMALL)
    cfg.model.generator.update(TINY)
    return cfg


def test_a_folder_of_pictures_trains_and_resumes_exactly(tmp_path, capsys):
    write_set(tmp_path / "photos")

    def train(folder, *options):
        mpvit("train", SMALL, "--data-root", tmp_path / "photos", "--work-dir", folder, *options, *TINY_OPTIONS)
        return read_checkpoint((folder / "last_checkpoint").read_text())["state_dict"]

    straight = train(tmp_path / "straight", "--max-iters", 4)
    halfway = train(tmp_path / "resumed", "--max-iters", 2)
    torch.testing.assert_close(train(tmp_path / "resumed", "--max-iters", 4, "--resume"), straight, rtol=0, atol=0)
    assert not any(torch.equal(halfway[key], straight[key]) for key in straight if "query" not in key)
    assert set(metrics(tmp_path / "resumed")) == {"PSNR", "SSIM"}
    assert "These are training pictures" in capsys.readouterr().out


def test_the_papers_config_trains_with_its_own_seeding_and_resumes_exactly(tmp_path):
    write_set(tmp_path / "photos", sizes=[(100, 104)] * 5)
    config = config_path("nlsn/nlsn_x2.py")
    assert "seed" in Config.fromfile(config).randomness  # Upstream's Runner needs the entry.

    def train(folder, *options):
        mpvit("train", config, "--data-root", tmp_path / "photos", "--work-dir", tmp_path / folder, *options)
        return read_checkpoint((tmp_path / folder / "last_checkpoint").read_text())

    seed = train("resumed", "--max-iters", 2, *TINY_OPTIONS)["meta"]["seed"]
    resumed = train("resumed", "--max-iters", 4, "--resume", *TINY_OPTIONS)
    straight = train("straight", "--max-iters", 4, *TINY_OPTIONS, f"randomness.seed={seed}")
    torch.testing.assert_close(resumed["state_dict"], straight["state_dict"], rtol=0, atol=0)


def test_the_denoiser_trains_in_bf16_at_the_chosen_noise(tmp_path):
    save(tmp_path / "grey/a.png", np.full((64, 64, 3), 128, np.uint8))
    data = ["--train-data", tmp_path / "grey", "--val-data", tmp_path / "grey"]
    config = config_path("nlsn/nlsn_denoise.py")
    mpvit("train", config, *data, "--work-dir", tmp_path, "--max-iters", 2, "--amp", *TINY_OPTIONS, "sigma=10")
    assert metrics(tmp_path)["input_PSNR"] == pytest.approx(20 * np.log10(255 / 10), abs=0.2)


@pytest.mark.parametrize("options", [(), ("--tta",)])
def test_present_benchmarks_are_scored_as_their_saved_pictures_are(tmp_path, capsys, logged, options):
    write_set(tmp_path / "Set14/GTmod12", tmp_path / "Set14/LRbicx2", ending="")
    write_div2k(tmp_path / "DIV2K", 2)
    folders = ["--data-root", tmp_path, "--work-dir", tmp_path / "work", "--show-dir", tmp_path / "shown"]
    mpvit("test", SMALL, repeating_checkpoint(tmp_path / "model.pth"), *folders, *options, *TINY_OPTIONS)
    printed, scores = capsys.readouterr().out + logged(), metrics(tmp_path / "work")
    assert "not scored: Set5, B100, Urban100, Manga109" in printed and "BT.601 luma, 2 pixels" in printed
    assert ("self-ensemble" in printed) == bool(options) and len(scores) == 4
    lr = np.array(Image.open(tmp_path / "Set14/LRbicx2/0000.png"))
    assert np.array_equal(Image.open(tmp_path / "shown/Set14/0000.png"), repeated(lr))
    for name, hr, *protocol in [("Set14", "Set14/GTmod12"), ("DIV2K_valid", "DIV2K/DIV2K_valid_HR", "--div2k")]:
        mpvit("score", tmp_path / "shown" / name, tmp_path / hr, "--scale", 2, "--json", *protocol)
        expected = json.loads(capsys.readouterr().out)
        assert (scores[f"{name}/PSNR"], scores[f"{name}/SSIM"]) == pytest.approx((expected["psnr"], expected["ssim"]))


def test_a_folder_that_is_no_benchmark_is_scored_under_its_name(tmp_path):
    (tmp_path / "mine").mkdir()
    command = ["test", SMALL, repeating_checkpoint(tmp_path / "model.pth"), "--data-root", tmp_path / "mine"]
    command += ["--work-dir", tmp_path / "work", *TINY_OPTIONS]
    with pytest.raises(MissingFileError, match="mine' holds none of these: Set5"):
        mpvit(*command)
    write_set(tmp_path / "mine")
    mpvit(*command)
    assert set(metrics(tmp_path / "work")) == {"mine/PSNR", "mine/SSIM"}
    with pytest.raises(ConfigError, match="among the originals"):
        mpvit(*command, "--show-dir", tmp_path)


def test_check_data_lists_every_fault(tmp_path, capsys):
    write_div2k(tmp_path, 2, sizes=[(100, 100), (60, 60)])
    command = "check-data", config_path("nlsn/nlsn_x2.py"), "--data-root", tmp_path
    mpvit(*command)
    assert "2 pictures, of which 1 are smaller than the patch" in capsys.readouterr().out
    for path in (tmp_path / "DIV2K_train_HR").iterdir():
        path.write_text("no")
    with pytest.raises(DataError, match="(?s)0000.png.*0001.png"):
        mpvit(*command)


def test_data_of_another_scale_is_refused():
    with pytest.raises(ConfigError, match="upscale_factor is 3"):
        mpvit("check-data", SMALL, "--cfg-options", "model.generator.upscale_factor=3")


def test_upstreams_runner_trains_upstreams_editor(tmp_path):
    write_set(tmp_path / "photos")
    cfg = tiny_config()
    cfg.merge_from_dict({"work_dir": str(tmp_path), "model.type": "BaseEditModel", "train_cfg.max_iters": 2})
    cfg.train_dataloader.dataset.data_root = cfg.val_dataloader.dataset.data_root = str(tmp_path / "photos")
    runner = Runner.from_cfg(cfg)
    runner.train()
    assert runner.iter == 2 and 3 < runner.message_hub.get_scalar("val/PSNR").current() < 30


def test_upstreams_inferencer(tmp_path):
    from mmagic.apis import MMagicInferencer

    tiny_config().dump(tmp_path / "config.py")
    files = {"model_config": str(tmp_path / "config.py"), "model_ckpt": str(repeating_checkpoint(tmp_path / "m.pth"))}
    picture, result = save(tmp_path / "a.png", photo(20, 30)), tmp_path / "out/a.png"
    MMagicInferencer("edsr", **files).infer(img=str(picture), result_out_dir=str(result))
    assert np.array_equal(Image.open(result), repeated(photo(20, 30)))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="on CPUs the next test runs this toolbox")
def test_trains_under_nccl(tmp_path):
    write_set(tmp_path / "photos")
    options = "--data-root", tmp_path / "photos", "--work-dir", tmp_path, "--max-iters", 3, "--amp", *TINY_OPTIONS
    run("tools/dist_train.sh", SMALL, processes(), *options)
    assert 3 < metrics(tmp_path)["PSNR"] < 30


@pytest.mark.slow
def test_the_real_x4_config_trains_validates_and_resumes_in_two_processes(tmp_path):
    write_set(tmp_path / "DIV2K_train_HR", tmp_path / "DIV2K_train_LR_bicubic/X4", 4, sizes=[(196, 204)] * 3)
    write_set(tmp_path / "DIV2K_valid_HR", tmp_path / "DIV2K_valid_LR_bicubic/X4", 4, sizes=[(64, 56)] * 3)
    torch.save(NLSN(2).state_dict(), tmp_path / "x2.pth")
    command = ["tools/dist_train.sh", config_path("nlsn/nlsn_x4.py"), 2, "--data-root", tmp_path]
    command += ["--work-dir", tmp_path / "work", "--cfg-options", "train_dataloader.batch_size=1"]
    printed = run(*command, "--pretrained", tmp_path / "x2.pth", "--max-iters", 1)
    assert "upsampler.1 start from new weights" in printed and "DIV2K_valid ×4, 3 pictures" in printed
    first = metrics(tmp_path / "work")
    assert "resumed epoch: 0, iter: 1" in run(*command, "--resume", "--max-iters", 2)
    assert (tmp_path / "work/iter_2.pth").is_file() and metrics(tmp_path / "work")["PSNR"] != first["PSNR"]
