"""Folders of pictures: with masks for a segmenter, and by class for a classifier."""

import shutil

import numpy as np
import pytest
from mmengine.registry import DATASETS, init_default_scope
from PIL import Image

from mpvit_plugins.checkpoints.files import read_checkpoint
from mpvit_plugins.errors import DataError

from ..helpers import mpvit, scores
from ..tiny import tiny_config


@pytest.fixture
def folders(scenes, tmp_path):
    return [
        shutil.copytree(scenes / kind / "validation", tmp_path / f"my {kind}") for kind in ("images", "annotations")
    ]


def dataset(folders, classes=("edge", "ground", "box"), **options):
    init_default_scope("mmseg")
    prefixes = dict(img_path=str(folders[0]), seg_map_path=str(folders[1]))
    pipeline = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
    return DATASETS.build(
        dict(
            type="CheckedSegDataset", data_prefix=prefixes, pipeline=pipeline, metainfo=dict(classes=classes), **options
        )
    )


def rewrite(folder, change):
    for file in folder.iterdir():
        change(Image.open(file)).save(file)


def with_palette(mask):
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    return mask


def test_ordinary_folders_read_like_clean_ones(folders):
    expected = [sample["gt_seg_map"] for sample in dataset(folders)]
    rewrite(folders[1], with_palette)
    (folders[0] / "validation_0.jpg").rename(folders[0] / "validation_0.JPG")
    (folders[1] / "validation_1.png").rename(folders[1] / "validation_1.PNG")
    (folders[0] / "validation_2.jpg").rename(folders[0] / "validation_2.jpeg")
    for junk in ("._validation_0.jpg", "Thumbs.db"):
        (folders[0] / junk).write_text("junk")
    samples = dataset(folders)
    assert all(np.array_equal(samples[i]["gt_seg_map"], labels) for i, labels in enumerate(expected))
    assert len(samples) == 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda mask: mask.convert("RGB"), {}, "validation_0.png' is PNG in RGB mode"),
        (lambda mask: mask.point(lambda value: 255 * (value == 2)), {}, "only 0 and 255"),
        (lambda mask: mask.point(lambda value: 40 * value), {}, "has the label 80"),
        (lambda mask: Image.fromarray(np.array(mask).astype(np.uint16) + 256), {}, "must be 0 to 255"),
        (lambda mask: mask.resize((20, 20)), {}, "but its mask .* is 20×20"),
        (lambda mask: mask, dict(classes=("ground", "box")), "set reduce_zero_label=True"),
        (lambda mask: mask, dict(reduce_zero_label=True), "would drop the first class"),
    ],
)
def test_wrong_masks_are_named(folders, change, options, message):
    rewrite(folders[1], change)
    with pytest.raises(DataError, match=message):
        dataset(folders, **options)


def test_a_missing_mask_and_an_empty_split_are_named(folders):
    (folders[1] / "validation_1.png").unlink()
    with pytest.raises(DataError, match="validation_1.jpg' has no mask"):
        dataset(folders)
    for file in folders[0].iterdir():
        file.unlink()
    with pytest.raises(DataError, match="no pictures in .*my images"):
        dataset(folders)


@pytest.mark.parametrize("names", [[], ["edge", "ground", "box"]])
def test_a_segmenter_takes_its_classes_from_own_data(folders, tmp_path, names):
    config, data = tiny_config("upernet_mpvit_s", tmp_path), ["--val-data", *folders]
    classes = ["--classes", *names] if names else []
    mpvit("train", config, "--train-data", *folders, *data, *classes, "--work-dir", tmp_path / "run", "--max-iters", 1)
    checkpoint = read_checkpoint(tmp_path / "run/iter_1.pth")
    assert list(checkpoint["meta"]["dataset_meta"]["classes"]) == (names or ["class 0", "class 1", "class 2"])
    assert len(checkpoint["state_dict"]["decode_head.conv_seg.bias"]) == 3
    mpvit("test", config, tmp_path / "run/iter_1.pth", *data, "--work-dir", tmp_path / "test")
    assert scores(tmp_path / "test") == scores(tmp_path / "run")


def test_a_missing_class_folder_does_not_shift_the_labels(classifier, colours, tmp_path):
    shutil.copytree(colours / "red", tmp_path / "val/red")
    test = "test", classifier.config, classifier.checkpoint, "--val-data", tmp_path / "val", "--work-dir", tmp_path
    mpvit(*test)
    assert scores(tmp_path)["accuracy/top1"] == 100
    shutil.copytree(colours / "red", tmp_path / "val/pink")
    with pytest.raises(DataError, match="'pink'.*3 classes"):
        mpvit(*test)


def test_the_label_convention_follows_training(folders, segmenter, tmp_path):
    data = "--val-data", *folders
    mpvit("test", segmenter.config, segmenter.checkpoint, *data, "--work-dir", tmp_path / "ade")
    assert scores(tmp_path / "ade") == scores(segmenter.work)
    option = "--cfg-options", "train_dataloader.dataset.reduce_zero_label=True"
    for flags, classes in [(option, 2), ((), 3)]:
        work = tmp_path / str(classes)
        mpvit("train", segmenter.config, "--train-data", *folders, *data, "--work-dir", work, "--max-iters", 1, *flags)
        mpvit("convert", segmenter.config, work / "iter_1.pth", "--out", work / "final.pth")
        mpvit("test", segmenter.config, work / "final.pth", *data, "--work-dir", work / "test")
        assert scores(work / "test") == scores(work)
        assert len(read_checkpoint(work / "final.pth")["meta"]["dataset_meta"]["classes"]) == classes
