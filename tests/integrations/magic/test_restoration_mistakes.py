import pytest
import torch
from PIL import Image

from mpvit_plugins import config_path
from mpvit_plugins.engine.config import load_config
from mpvit_plugins.errors import ConfigError, DataError
from mpvit_plugins.integrations.toolbox import toolbox_for

from ...helpers import mpvit

CONFIG = config_path("nlsn/nlsn_small_x2.py")


@pytest.fixture
def checkpoint(tmp_path):
    for folder, size in {"hr/set": (60, 40), "lr/set": (30, 20)}.items():
        (tmp_path / folder).mkdir(parents=True)
        Image.new("RGB", size, "red").save(tmp_path / folder / "a.png")
    torch.save(toolbox_for(load_config(CONFIG)).build_model().state_dict(), tmp_path / "weights.pth")
    return tmp_path / "weights.pth"


def test_show_dir_never_replaces_the_reductions(checkpoint, tmp_path):
    data = "--val-data", tmp_path / "hr/set", tmp_path / "lr/set"
    with pytest.raises(ConfigError, match="among the originals"):
        mpvit("test", CONFIG, checkpoint, *data, "--show-dir", tmp_path / "lr", "--work-dir", tmp_path)
    assert Image.open(tmp_path / "lr/set/a.png").size == (30, 20)


def test_two_originals_cannot_share_a_result(checkpoint, tmp_path):
    Image.new("RGB", (60, 40)).save(tmp_path / "hr/set/a.jpg")
    show = "--show-dir", tmp_path / "shown", "--work-dir", tmp_path
    with pytest.raises(DataError, match="would share a result"):
        mpvit("test", CONFIG, checkpoint, "--val-data", tmp_path / "hr/set", *show)
    with pytest.raises(DataError, match="could belong to both"):
        mpvit("score", tmp_path / "lr/set", tmp_path / "hr/set", "--scale", 2)


def test_a_submission_of_the_wrong_scale_is_refused(checkpoint, tmp_path):
    (tmp_path / "lr/set/a.png").rename(tmp_path / "lr/set/0801x4.png")
    with pytest.raises(DataError, match="another scale"):
        mpvit("submit", CONFIG, checkpoint, "--data-root", tmp_path / "lr/set", "--out", tmp_path / "ours.zip")


def test_overrides_take_effect_or_are_refused():
    with pytest.raises(ConfigError, match="scale=4 alone changes nothing"):
        toolbox_for(load_config(CONFIG, ["scale=4"])).prepare(())
    for option, expected in {"sigma=50": [50, 50], "train_dataloader.dataset.noise_sigma=50": [50, 25]}.items():
        (toolbox := toolbox_for(load_config(config_path("nlsn/nlsn_denoise.py"), [option]))).prepare(())
        assert [toolbox.datasets(split)[0]["noise_sigma"] for split in ("train", "val")] == expected
