import json
import re
import shutil

import numpy as np
import pytest
import torch
from mmengine import Config
from PIL import Image

from mpvit_plugins import config_path
from mpvit_plugins.cli import main
from mpvit_plugins.errors import CheckpointError, ConfigError, DataError, MissingFileError
from mpvit_plugins.integrations.toolbox import toolbox_for

from ..helpers import mpvit, parity_cases, parity_weights, scores
from ..parity import recipe
from ..tiny import SHAPES, read_weights, same_weights, tiny_config


def test_a_mistake_is_one_line_and_a_failing_exit(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["train", "nope.py"])
    assert (stop.value.code, capsys.readouterr().err) == (1, "Error: The config 'nope.py' does not exist.\n")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("model.backbone.type=MPVit", "unknown type. MPVit is not in"),
        ("train_cfg.max_epochs=2", "unexpected keyword argument 'max_epochs'. Remove that key"),
        ("work_dir=/dev/null/work", "Cannot write to '/dev/null/work'"),
    ],
)
def test_mistakes_that_upstream_finds_are_short_too(option, message, tmp_path, scenes, capsys):
    config = tiny_config("upernet_mpvit_s", tmp_path, scenes, work_dir=str(tmp_path))
    with pytest.raises(SystemExit):
        main(["train", str(config), "--cfg-options", option])
    error = capsys.readouterr().err.splitlines()[-1]
    assert error.startswith("Error: ") and message in error


def test_training_never_starts_from_random_weights_unasked(tmp_path, shapes):
    train = "train", config_path("mpvit/maskrcnn_mpvit_s.py"), "--data-root", shapes, "--work-dir", tmp_path
    with pytest.raises(MissingFileError, match="pretrained/mpvit_small.pth"):
        mpvit(*train)
    torch.save({"model": parity_weights("mpvit_tiny")}, tmp_path / "tiny.pth")
    with pytest.raises(CheckpointError, match="tiny.pth.*holds arch='tiny'"):
        mpvit(*train, "--pretrained", tmp_path / "tiny.pth")


def test_a_classifiers_checkpoint_starts_a_detector(classifier, tmp_path, shapes):
    config = tiny_config("maskrcnn_mpvit_s", tmp_path, shapes, SHAPES, model__backbone__frozen_stages=4)
    mpvit("train", config, "--pretrained", classifier.checkpoint, "--work-dir", tmp_path, "--max-iters", 1)
    backbones = [
        {key: value for key, value in read_weights(file).items() if key.startswith("backbone.")}
        for file in (classifier.checkpoint, tmp_path / "iter_1.pth")
    ]
    assert same_weights(*backbones)


def test_the_authors_classifier_converts_whole(tmp_path):
    case, config = parity_cases("mpvit")[0], config_path("mpvit/imagenet_mpvit_t.py")
    torch.save({"model": parity_weights("mpvit_tiny")}, tmp_path / "authors.pth")
    mpvit("convert", config, tmp_path / "authors.pth", "--out", tmp_path / "ours.pth")
    model = toolbox_for(Config.fromfile(config)).build_model()
    model.load_state_dict(torch.load(tmp_path / "ours.pth", weights_only=True)["state_dict"])
    logits = model(torch.from_numpy(recipe.draw("input", case["input"])))
    assert recipe.error(logits.detach().numpy(), case["logits"]) < 1e-4


def test_the_authors_upernet_is_tested_whole(tmp_path, scenes):
    channels = {"model.decode_head.in_channels": [96, 176, 216, 216], "model.auxiliary_head.in_channels": 216}
    config = tiny_config("upernet_mpvit_s", tmp_path, scenes, model__backbone__arch="tiny", **channels)
    cfg = Config.fromfile(config)
    cfg.model.decode_head.type = "UPerHead"
    heads = {k: v for k, v in toolbox_for(cfg).build_model().state_dict().items() if not k.startswith("backbone.")}
    backbone = {f"backbone.{key}": value for key, value in parity_weights("mpvit_tiny").items() if "cls" not in key}
    heads["decode_head.conv_seg.bias"][0] = 1e6  # Everything is the ground.
    torch.save({"meta": {"CLASSES": ("wall",), "iter": 160000}, "state_dict": backbone | heads}, tmp_path / "old.pth")
    mpvit("test", config, tmp_path / "old.pth", "--work-dir", tmp_path)
    labels = np.concatenate(
        [np.array(Image.open(file)).ravel() for file in (scenes / "annotations/validation").iterdir()]
    )
    assert scores(tmp_path)["aAcc"] == pytest.approx(100 * (labels == 1).sum() / (labels > 0).sum(), abs=0.01)


def test_a_detectron2_detector_gives_its_backbone_only(tmp_path, shapes, capsys):
    backbone = {f"backbone.bottom_up.backbone.{key}": value for key, value in parity_weights("mpvit_tiny").items()}
    torch.save({"model": {**backbone, "roi_heads.box_head.fc1.bias": torch.ones(2)}}, file := tmp_path / "d2.pth")
    config = config_path("mpvit/quickstart.py")
    with pytest.raises(CheckpointError, match="Detectron2's heads are not converted.*--pretrained"):
        mpvit("test", config, file, "--data-root", shapes, "--work-dir", tmp_path)
    mpvit("convert", config, file, "--out", tmp_path / "backbone.pth")
    assert "The heads are not converted" in capsys.readouterr().out
    assert {key.split(".")[0] for key in read_weights(tmp_path / "backbone.pth")} == {"backbone"}


def test_test_time_augmentation(segmenter, detector, tmp_path):
    mpvit("test", segmenter.config, segmenter.checkpoint, "--work-dir", tmp_path, "--tta")
    assert scores(tmp_path)["aAcc"] > 70 and scores(tmp_path) != scores(segmenter.work)
    with pytest.raises(ConfigError, match="cannot merge masks"):
        mpvit("test", detector.config, detector.checkpoint, "--work-dir", tmp_path, "--tta")


def test_box_detectors_have_test_time_augmentation(tmp_path, shapes):
    config = tiny_config("retinanet_mpvit_t", tmp_path, shapes, SHAPES, model__test_cfg__score_thr=0)
    mpvit("train", config, "--work-dir", tmp_path, "--max-iters", 1)
    mpvit("test", config, tmp_path / "iter_1.pth", "--work-dir", tmp_path / "tta", "--tta")
    assert scores(tmp_path / "tta").keys() == scores(tmp_path).keys() != set()


def test_predict_detects_and_survives_an_unreadable_file(detector, shapes, tmp_path, capsys):
    inputs = shutil.copytree(shapes / "val2017", tmp_path / "in")
    (inputs / "0000.png").write_text("not a picture")
    config = tiny_config("maskrcnn_mpvit_s", tmp_path, model__rpn_head__anchor_generator__scales=[4])  # 80 classes
    with pytest.raises(DataError):
        mpvit("predict", config, detector.checkpoint, inputs, "--out", tmp_path / "out")
    assert "0000.png" in "".join(capsys.readouterr())
    assert len(list((tmp_path / "out").glob("*.jpg"))) == 5
    best = json.loads((tmp_path / "out/0001.json").read_text())[0]
    assert best["class"] == SHAPES[best["label"]] and best["segmentation"]["size"] == [64, 64]


def test_predict_segments_and_classifies(segmenter, classifier, scenes, colours, tmp_path):
    mpvit("predict", segmenter.config, segmenter.checkpoint, scenes / "images/validation", "--out", tmp_path)
    labels, truth = (
        np.array(Image.open(file))
        for file in (tmp_path / "validation_0.labels.png", scenes / "annotations/validation/validation_0.png")
    )
    assert (labels + 1 == truth).mean() > 0.7
    mpvit("predict", classifier.config, classifier.checkpoint, colours / "green", "--out", tmp_path)
    assert json.loads((tmp_path / "green0.json").read_text())[0]["class"] == "green"
    assert (tmp_path / "green0.jpg").exists() and (tmp_path / "validation_0.jpg").exists()


def test_info_gives_the_papers_counts(capsys):
    mpvit("info", config_path("mpvit/imagenet_mpvit_s.py"))
    output = capsys.readouterr().out
    assert float(re.search(r"total +22,892,400 +(\S+) G", output)[1]) == pytest.approx(4.80, abs=0.02)
    assert "288×7×7" in output


def test_doctor_finds_the_toolboxes(capsys):
    mpvit("doctor")
    assert len(re.findall(r"mm\w+ +[\d.]+, works", capsys.readouterr().out)) == 4


def test_tensorboard_works_through_vis_backends(tmp_path, scenes):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    options = dict(visualizer__vis_backends=[dict(type="TensorboardVisBackend")], visualizer__name="board")
    config = tiny_config("upernet_mpvit_s", tmp_path, scenes, default_hooks__logger__interval=1, **options)
    mpvit("train", config, "--work-dir", tmp_path, "--max-iters", 2)
    events = EventAccumulator(str(next(tmp_path.glob("*/vis_data")))).Reload()
    assert [event.step for event in events.Scalars("loss")] == [1, 2]
