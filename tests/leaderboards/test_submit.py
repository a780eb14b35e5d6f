"""Submissions, scored from the zip alone."""

import io
import json
import shutil
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from mmengine import Config
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mpvit_plugins import config_path
from mpvit_plugins.errors import DataError, MissingFileError
from mpvit_plugins.integrations.toolbox import toolbox_for
from mpvit_plugins.leaderboards.coco import validate_detections
from mpvit_plugins.leaderboards.submission import validate_pictures

from ..helpers import mpvit, processes, run, scores


def coco_scores(submission, annotations, task):
    with ZipFile(submission) as archive:
        (name,) = archive.namelist()
        truth = COCO(annotations)
        scoring = COCOeval(truth, truth.loadRes(json.loads(archive.read(name))), task)
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[:2].round(3).tolist()


def ade_scores(submission, masks):
    confusion = np.zeros((151, 151))
    with ZipFile(submission) as archive:
        assert sorted(archive.namelist()) == sorted(mask.name for mask in masks.iterdir())
        for mask in masks.iterdir():
            np.add.at(confusion, (np.array(Image.open(mask)), np.array(Image.open(archive.open(mask.name)))), 1)
    confusion = confusion[1:, 1:]
    union = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
    return 100 * confusion.trace() / confusion.sum(), 100 * (confusion.diagonal()[union > 0] / union[union > 0]).mean()


def test_coco_from_several_processes_scores_like_mpvit_test(detector, shapes, tmp_path):
    out = tmp_path / "detections_val2017_ours_results.zip"
    run("tools/dist_submit.sh", detector.config, detector.checkpoint, processes(), "--split", "val", "--out", out)
    assert ZipFile(out).namelist() == [f"{out.stem}.json"]
    tested = scores(detector.work)
    for task in ("bbox", "segm"):
        expected = [tested[f"coco/{task}_mAP"], tested[f"coco/{task}_mAP_50"]]
        assert coco_scores(out, shapes / "annotations/instances_val2017.json", task) == expected
        assert expected[1] > 0


def test_coco_test_dev_needs_no_annotations_and_keeps_its_category_ids(detector, shapes, tmp_path):
    submit = "submit", detector.config, detector.checkpoint, "--data-root", tmp_path, "--out", tmp_path / "ours.zip"
    with pytest.raises(MissingFileError, match="image_info_test-dev2017.json"):
        mpvit(*submit)
    content = json.loads((shapes / "annotations/instances_val2017.json").read_text())
    categories = [dict(id=90, name="circle"), dict(id=13, name="triangle"), dict(id=27, name="square")]
    (tmp_path / "annotations").mkdir()
    (tmp_path / "annotations/image_info_test-dev2017.json").write_text(
        json.dumps(dict(images=content["images"], categories=categories))
    )
    shutil.copytree(shapes / "val2017", tmp_path / "test2017")
    mpvit(*submit, "--task", "segm")
    found = json.loads(ZipFile(tmp_path / "ours.zip").read("detections_test-dev2017_ours_results.json"))
    mpvit("predict", detector.config, detector.checkpoint, tmp_path / "test2017/0001.png", "--out", tmp_path / "out")
    ids = {category["name"]: category["id"] for category in categories}
    expected = [(ids[d["class"]], d["segmentation"]) for d in json.loads((tmp_path / "out/0001.json").read_text())]
    assert [(d["category_id"], d["segmentation"]) for d in found if d["image_id"] == 1] == expected != []


@pytest.mark.parametrize("tta", [[], ["--tta"]])
def test_ade20k_scores_like_mpvit_test(segmenter, scenes, tmp_path, tta):
    mpvit("test", segmenter.config, segmenter.checkpoint, "--work-dir", tmp_path, *tta)
    mpvit("submit", segmenter.config, segmenter.checkpoint, "--split", "val", "--out", tmp_path / "val.zip", *tta)
    expected = scores(tmp_path)["aAcc"], scores(tmp_path)["mIoU"]
    assert ade_scores(tmp_path / "val.zip", scenes / "annotations/validation") == pytest.approx(expected, abs=0.006)
    mpvit("submit", segmenter.config, segmenter.checkpoint, "--out", tmp_path / "test.zip", *tta)
    assert ZipFile(tmp_path / "test.zip").namelist() == ["testing_0.png", "testing_1.png"]


def test_ntire_holds_what_predict_gives(tmp_path):
    config, inputs = config_path("nlsn/nlsn_small_x2.py"), tmp_path / "DIV2K_test_LR_bicubic/X2"
    torch.save(toolbox_for(Config.fromfile(config)).build_model().state_dict(), checkpoint := tmp_path / "weights.pth")
    inputs.mkdir(parents=True)
    for name in ("0901x2.png", "0902x2.png"):
        Image.fromarray(np.random.default_rng(0).integers(0, 255, (21, 30, 3), np.uint8)).save(inputs / name)
    mpvit("submit", config, checkpoint, "--data-root", tmp_path, "--out", tmp_path / "ours.zip", "--tta")
    mpvit("predict", config, checkpoint, inputs, "--out", tmp_path / "out", "--tta")
    archive = ZipFile(tmp_path / "ours.zip")
    assert archive.namelist() == ["0901x2.png", "0902x2.png", "readme.txt"]
    assert np.array_equal(Image.open(archive.open("0901x2.png")), Image.open(tmp_path / "out/0901x2.png"))
    assert "Extra Data [1] / No Extra Data [0] : 0\n" in archive.read("readme.txt").decode()


def zipped(files):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return ZipFile(buffer)


@pytest.mark.parametrize(
    ("name", "picture", "message"),
    [
        ("b.png", Image.new("L", (4, 3), 1), "lacks 'a.png'"),
        ("a.png", Image.new("L", (3, 4), 1), r"must be PNG, L, \(4, 3\)"),
        ("a.png", Image.new("RGB", (4, 3), 1), "is PNG, RGB"),
        ("a.png", Image.new("L", (4, 3), 0), "outside 1 to 150"),
        ("a.png", Image.new("L", (4, 3), 151), "outside 1 to 150"),
    ],
)
def test_wrong_label_maps_are_refused(name, picture, message):
    picture.save(png := io.BytesIO(), "PNG")
    with pytest.raises(DataError, match=message):
        validate_pictures(zipped({name: png.getvalue()}), {"a.png": (4, 3)}, "L", range(1, 151))


@pytest.mark.parametrize(
    ("change", "count", "message"),
    [
        (dict(image_id=2), 1, "no image of the test set"),
        (dict(category_id=0), 1, "category"),
        (dict(score=float("nan")), 1, "not finite"),
        (dict(segmentation=dict(size=[4, 3], counts="0")), 1, "another size"),
        ({}, 101, "more than 100"),
        ({}, 0, "detected nothing"),
    ],
)
def test_wrong_detections_are_refused(change, count, message):
    line = json.dumps({**dict(image_id=1, category_id=1, score=0.5, bbox=[0, 0, 1, 1]), **change})
    archive = zipped({"a.json": "[\n" + ",\n".join([line] * count) + "\n]"})
    with pytest.raises(DataError, match=message):
        validate_detections(archive, "a.json", {1: [3, 4]}, [1])
