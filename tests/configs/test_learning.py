"""Models learn, and real samples pass through the real configs. These take minutes."""

import json
import sys

import pytest

from mpvit_plugins import config_path

from ..helpers import ROOT, mpvit, run, scores
from ..leaderboards.test_submit import ade_scores, coco_scores
from ..tiny import tiny_config

pytestmark = pytest.mark.slow

SMALL = dict(paths=(2, 2, 2, 2), layers=(1, 1, 1, 1), widths=(32, 48, 64, 96), mlp_ratio=2)
CHANNELS = [48, 64, 96, 96]


def test_the_quickstart_learns(tmp_path):
    run(ROOT / "tools/quickstart.sh", cwd=tmp_path, timeout=1800)
    (work,) = tmp_path.glob("work_dirs/*")
    assert scores(work)["coco/segm_mAP"] >= 0.8
    assert len(list(work.glob("predictions/*.png"))) == 40


def test_mask_rcnn_overfits_real_coco_images(real_data, tmp_path):
    """The first six training images with two to five objects, none of them small."""
    content = json.loads((real_data / "coco/annotations/instances_train2017.json").read_text())
    areas = {image["id"]: [] for image in content["images"]}
    for annotation in content["annotations"]:
        areas[annotation["image_id"]].append(annotation["area"])
    chosen = [image for image, found in areas.items() if 2 <= len(found) <= 5 and min(found) > 48**2][:6]
    content["images"] = [image for image in content["images"] if image["id"] in chosen]
    content["annotations"] = [entry for entry in content["annotations"] if entry["image_id"] in chosen]
    (labels := tmp_path / "six.json").write_text(json.dumps(content))
    data, config = [real_data / "coco/train2017", labels], tmp_path / "small.py"
    config.write_text(
        f"_base_ = [{config_path('mpvit/quickstart.py')!r}]\n"
        f"model = dict(backbone=dict(arch=dict({SMALL}, _delete_=True)), neck=dict(in_channels={CHANNELS}))\n"
        "train_dataloader = dict(batch_size=3)\nval_dataloader = test_dataloader = dict(batch_size=1)\n"
        "optim_wrapper = dict(optimizer=dict(lr=2e-3))\ntrain_cfg = dict(max_iters=400)\n"
    )
    mpvit("train", config, "--train-data", *data, "--val-data", *data, "--work-dir", tmp_path / "run")
    trained = tmp_path / "run/small.py", tmp_path / "run/iter_400.pth"
    mpvit("test", *trained, "--work-dir", tmp_path, "--show-dir", tmp_path / "shown")
    assert scores(tmp_path)["coco/segm_mAP_50"] >= 0.7
    mpvit("submit", *trained, "--split", "val", "--out", tmp_path / "val.zip")
    for task in ("bbox", "segm"):
        expected = [scores(tmp_path)[f"coco/{task}_{name}"] for name in ("mAP", "mAP_50")]
        assert coco_scores(tmp_path / "val.zip", labels, task) == expected


def test_upernet_overfits_the_real_ade20k_images(real_data, tmp_path):
    root = real_data / "ade/ADEChallengeData2016"
    resize = dict(type="Resize", scale=(128, 128), keep_ratio=False)
    load, labels, pack = dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), dict(type="PackSegInputs")
    training = dict(img_path="images/training", seg_map_path="annotations/training")
    config = tiny_config(
        "upernet_mpvit_s",
        tmp_path,
        root,
        model=dict(
            backbone=dict(arch=SMALL, drop_path_rate=0.0),
            data_preprocessor=dict(size=(128, 128)),
            decode_head=dict(in_channels=CHANNELS, channels=48),
            auxiliary_head=None,
        ),
        train_dataloader=dict(batch_size=6, dataset=dict(pipeline=[load, labels, resize, pack])),
        val_dataloader=dict(dataset=dict(pipeline=[load, resize, labels, pack])),
        test_dataloader=dict(dataset=dict(pipeline=[load, resize, labels, pack], data_prefix=training)),
        optim_wrapper__optimizer__lr=6e-3,
        param_scheduler=[dict(type="CosineAnnealingLR", begin=80, by_epoch=False)],
        train_cfg__max_iters=160,
    )
    mpvit("train", config, "--work-dir", tmp_path / "run")
    mpvit("test", config, tmp_path / "run/iter_160.pth", "--work-dir", tmp_path, "--show-dir", tmp_path / "shown")
    assert scores(tmp_path)["aAcc"] >= 90
    mpvit("submit", config, tmp_path / "run/iter_160.pth", "--split", "val", "--out", tmp_path / "val.zip")
    expected = scores(tmp_path / "run")["aAcc"], scores(tmp_path / "run")["mIoU"]
    assert ade_scores(tmp_path / "val.zip", root / "annotations/validation") == pytest.approx(expected, abs=0.006)
    assert min(expected) > 0


@pytest.mark.parametrize(
    ("name", "images", "labels"),
    [
        ("maskrcnn", "fruits_nuts/images", "fruits_nuts/trainval.json"),
        ("maskrcnn", "labelme_coco", "labelme_coco/annotations.json"),
        ("retinanet", "roboflow_chess_boxes/train", "roboflow_chess_boxes/train/_annotations.coco.json"),
    ],
)
def test_real_custom_datasets_train_with_one_command(name, images, labels, real_data, tmp_path):
    images, labels = real_data / "custom" / images, real_data / "custom" / labels
    keep_all = dict(score_thr=0)
    config = tiny_config(
        f"{name}_mpvit_t", tmp_path, model__test_cfg=dict(rcnn=keep_all) if "rcnn" in name else keep_all
    )
    mpvit(
        "train",
        config,
        "--train-data",
        images,
        labels,
        "--val-data",
        images,
        labels,
        "--work-dir",
        tmp_path / "run",
        "--max-iters",
        5,
    )
    picture = min(images.rglob("*.jpg"))
    mpvit("predict", config, tmp_path / "run/iter_5.pth", picture, "--out", tmp_path / "out")
    categories = sorted(json.loads(labels.read_text())["categories"], key=lambda category: category["id"])
    names = [category["name"] for category in categories if category["id"] > 0]
    found = json.loads((tmp_path / "out" / f"{picture.stem}.json").read_text())
    assert found and all(detection["class"] == names[detection["label"]] for detection in found)


def test_a_wheel_works_outside_the_checkout(tmp_path, shapes):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", ROOT)
    installed = dict(cwd=tmp_path, PYTHONPATH=tmp_path / "site")
    program = "import mpvit_plugins; print(mpvit_plugins.config_path('mpvit/quickstart.py'))"
    config = run(sys.executable, "-c", program, **installed).strip()
    assert config.startswith(str(tmp_path / "site"))
    run(sys.executable, "-m", "mpvit_plugins", "train", config, "--data-root", shapes, "--max-iters", 1, **installed)
    assert (tmp_path / "work_dirs/quickstart/iter_1.pth").exists()
