"""Whole runs with CSP backbones."""

import json
import math

import pytest

from mpvit_plugins import config_path

from ..helpers import ROOT, mpvit, run

pytestmark = pytest.mark.slow

FINE_TUNING = """
_base_ = {base!r}
model = dict(
    backbone=dict(
        _delete_=True, type="CSPNet", arch="densenet121", fusion="none", frozen_stages=1, norm_eval=True,
        init_cfg=dict(type="Pretrained", checkpoint="timm/densenet121.ra_in1k"),
    ),
    neck=dict(in_channels=[256, 512, 1024, 1024]),
)
for loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    loader.update(batch_size=2)
    loader.dataset.metainfo = dict(classes=("date", "fig", "hazelnut"))
    for step in loader.dataset.pipeline:
        if step.type == "Resize":
            step.scale = (256, 192)
del loader, step
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
"""


def scores(work_dir):
    return {key.split("/")[-1]: value for key, value in json.loads((work_dir / "metrics.json").read_text()).items()}


def write_coco(root, split, source, folder, keep):
    """The images of the annotation file `source` for which keep(position) holds, as a split of COCO."""
    labels = json.loads(source.read_text())
    labels["images"] = [image for index, image in enumerate(labels["images"]) if keep(index)]
    ids = {image["id"] for image in labels["images"]}
    labels["annotations"] = [entry for entry in labels["annotations"] if entry["image_id"] in ids]
    (root / "annotations").mkdir(parents=True, exist_ok=True)
    (root / "annotations" / f"instances_{split}2017.json").write_text(json.dumps({"info": {}, **labels}))
    (root / f"{split}2017").symlink_to(folder.resolve())


def test_a_pretrained_densenet_learns_fruits_and_nuts(real_data, tmp_path):
    fruits, data, config = real_data / "custom" / "fruits_nuts", tmp_path / "data", tmp_path / "fruits.py"
    write_coco(data, "train", fruits / "trainval.json", fruits / "images", lambda index: index % 6 != 5)
    write_coco(data, "val", fruits / "trainval.json", fruits / "images", lambda index: index % 6 == 5)
    config.write_text(FINE_TUNING.format(base=config_path("_base_/shapes.py")))
    mpvit("train", config, "--data-root", data, "--work-dir", tmp_path / "run")
    assert scores(tmp_path / "run")["segm_mAP_50"] >= 0.7


def test_the_quickstart_learns(tmp_path):
    run(ROOT / "tools" / "quickstart.sh", cwd=tmp_path, CONFIG=config_path("cspnet/quickstart.py"))
    (work_dir,) = (tmp_path / "work_dirs").iterdir()
    assert scores(work_dir)["segm_mAP_50"] >= 0.7


@pytest.mark.parametrize("task", ["maskrcnn", "upernet"])
def test_the_recipes_run_on_real_samples(task, real_data, tmp_path):
    if task == "maskrcnn":
        coco, data = real_data / "coco", tmp_path / "data"
        for split in ("train", "val"):
            labels = coco / "annotations" / f"instances_{split}2017.json"
            write_coco(data, split, labels, coco / f"{split}2017", lambda index: index < 4)
        options = [
            "train_dataloader.dataset.pipeline.2.scale=(256,192)",
            "val_dataloader.dataset.pipeline.1.scale=(256,192)",
        ]
        options += ["model.train_cfg.rcnn.sampler.num=32", "model.test_cfg.rpn.max_per_img=10"]
    else:
        data = real_data / "ade" / "ADEChallengeData2016"
        options = ["train_dataloader.dataset.pipeline.3.crop_size=(128,128)", "model.data_preprocessor.size=(128,128)"]
        options += ["val_dataloader.dataset.pipeline.1.scale=(256,128)", "val_dataloader.dataset.indices=2"]
    options += ["default_hooks.logger.interval=1"]
    options += [
        f"{split}_dataloader.{key}"
        for split in ("train", "val")
        for key in ("num_workers=0", "persistent_workers=False")
    ]
    output = run(
        *(ROOT / "tools" / "dist_train.sh", config_path(f"cspnet/{task}_cspdarknet53.py"), 1),
        *("--data-root", data, "--work-dir", tmp_path, "--pretrained", "none", "--max-iters", 2),
        *("--cfg-options", *options),
    )
    losses = [float(line.split(" loss: ")[1].split()[0]) for line in output.splitlines() if " loss: " in line]
    assert len(losses) == 2 and all(map(math.isfinite, losses))
    assert "Iter(val)" in output and (tmp_path / "iter_2.pth").is_file()
