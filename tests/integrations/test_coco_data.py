import copy
import json
import random
import shutil
import unicodedata

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.registry import DATASETS, METRICS, init_default_scope
from PIL import Image

from mpvit_plugins.errors import DataError
from mpvit_plugins.integrations import checks
from mpvit_plugins.integrations.det.annotations import MAX_BYTES, class_names, read_annotations

from ..helpers import mpvit, scores
from ..tiny import SHAPES, tiny_config


@pytest.fixture(scope="module")
def clean(shapes):
    return json.loads((shapes / "annotations/instances_val2017.json").read_text())


@pytest.fixture
def pictures(shapes, tmp_path):
    return shutil.copytree(shapes / "val2017", tmp_path / "pictures")


def dataset(content, pictures, encoding="utf-8", classes=SHAPES):
    init_default_scope("mmdet")
    (file := pictures.parent / "labels.json").write_text(json.dumps(content, ensure_ascii=False), encoding=encoding)
    pipeline = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_mask=True)]
    options = dict(ann_file=str(file), data_prefix=dict(img=str(pictures)), metainfo=dict(classes=classes))
    return DATASETS.build(dict(type="CheckedCocoDataset", pipeline=pipeline, **options))


def seen(data):
    """What a model would be trained on."""
    samples = (data[index] for index in range(len(data)))
    return [
        (s["img"].sum(), s["gt_bboxes_labels"].tolist(), s["gt_bboxes"].tensor.tolist(), s["gt_masks"].areas.tolist())
        for s in samples
    ]


def renumber(content, ids):
    for entry in content["categories"]:
        entry["id"] = ids[entry["id"] - 1]
    for entry in content["annotations"]:
        entry["category_id"] = ids[entry["category_id"] - 1]


def split_a_category(content, _):
    content["categories"].insert(0, dict(id=9, name="circle"))
    next(entry for entry in content["annotations"] if entry["category_id"] == 3)["category_id"] = 9


def rename(content, pictures, on_disk, in_json):
    (pictures / on_disk).parent.mkdir(exist_ok=True)
    (pictures / "0001.png").rename(pictures / on_disk)
    content["images"][0]["file_name"] = in_json


def edit(kind, change):
    return lambda content, _: [change(entry) for entry in content[kind]]


HABITS = {
    "categories reversed": lambda content, _: content["categories"].reverse(),
    "ids with gaps, from 0, out of order": lambda content, _: renumber(content, [70, 0, 8]),
    "a repeated name": split_a_category,
    "a super-category of the same name": lambda content, _: content["categories"].insert(0, dict(id=0, name="square")),
    "no info": lambda content, _: content.pop("info"),
    "no iscrowd": edit("annotations", lambda entry: entry.pop("iscrowd")),
    "no area": edit("annotations", lambda entry: entry.pop("area")),
    "area 0": edit("annotations", lambda entry: entry.update(area=0)),
    "annotation ids all 0": edit("annotations", lambda entry: entry.update(id=0)),
    "ids as text": edit(
        "annotations", lambda e: e.update(image_id=str(e["image_id"]), category_id=str(e["category_id"]))
    ),
    "sizes as text": edit("images", lambda entry: entry.update(width="64", height=64.0)),
    "coordinates as text": edit(
        "annotations", lambda e: e.update(bbox=[*map(str, e["bbox"])], segmentation=[[*map(str, e["segmentation"][0])]])
    ),
    "flat polygons": edit("annotations", lambda entry: entry.update(segmentation=entry["segmentation"][0])),
    "backslashes": lambda content, pictures: rename(content, pictures, "sub/0001.png", "sub\\0001.png"),
    "a Windows path": lambda content, pictures: rename(content, pictures, "0001.png", "C:\\data\\0001.png"),
    "upper case on disk": lambda content, pictures: rename(content, pictures, "0001.PNG", "0001.png"),
    "macOS accents": lambda content, pictures: rename(
        content, pictures, unicodedata.normalize("NFD", "é 1.png"), "é 1.png"
    ),
}


@pytest.mark.parametrize("habit", [*HABITS, "BOM"])
def test_ordinary_files_train_and_score_like_clean_ones(habit, clean, pictures):
    reference = dataset(clean, pictures)
    expected, truth = seen(reference), [reference[index] for index in range(len(reference))]
    content = copy.deepcopy(clean)
    HABITS.get(habit, lambda *_: None)(content, pictures)
    data = dataset(content, pictures, "utf-8-sig" if habit == "BOM" else "utf-8")
    assert seen(data) == expected

    metric = METRICS.build(
        dict(type="CheckedCocoMetric", ann_file=data.ann_file, metric=["bbox", "segm"], classwise=True)
    )
    metric.dataset_meta = data.metainfo
    for sample in truth:  # Perfect, except that every triangle is missed.
        labels = torch.from_numpy(sample["gt_bboxes_labels"])
        found = dict(bboxes=sample["gt_bboxes"].tensor, labels=labels, scores=torch.ones(len(labels)))
        found = {k: v[labels > 0] for k, v in dict(found, masks=torch.from_numpy(sample["gt_masks"].masks)).items()}
        metric.process({}, [dict(img_id=sample["img_id"], ori_shape=(64, 64), pred_instances=found)])
    result = metric.evaluate(len(truth))
    assert [result[f"coco/{name}_precision"] for name in SHAPES] == [0, 1, 1]
    assert result["coco/bbox_mAP"] == result["coco/segm_mAP"] == 0.667


def rotate_by_exif(content, pictures):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (64, 40)).save(pictures / "turned.jpg", exif=exif)
    content["images"][0].update(file_name="turned.jpg", height=40)


def first(kind, **changes):
    return lambda content, _: content[kind][0].update(changes)


FAULTS = {
    "0002.png' is missing": lambda _, pictures: (pictures / "0002.png").unlink(),
    "0002.png' is damaged": lambda _, pictures: (pictures / "0002.png").write_text("<html>"),
    "0001.png' is 64×64, but its entry in the annotation file is 60×64": first("images", width=60),
    "turned.jpg' is 40×64.*EXIF": rotate_by_exif,
    "id 1 is wrong: its category_id 7 is not among": first("annotations", category_id=7),
    "id 1 is wrong: its image_id 99": first("annotations", image_id=99),
    "id 1 is wrong: its bbox": first("annotations", bbox=[1, 2, -3, 4]),
    "id 1 is wrong: its polygons": first("annotations", segmentation=[[0, 0, 1e12, 0, 5, 5]]),
    "its polygons must be a list of numbers.*None": first("annotations", segmentation=[[0, 0, None, 0, 5, 5]]),
    "its bbox must be a list of numbers": first("annotations", bbox="1234"),
    "two different images have the id 2": first("images", id=2),
    "has boxes only.*retinanet": edit("annotations", lambda entry: entry.pop("segmentation")),
    r"ids \[1\] have none": first("annotations", segmentation=[]),
    "must be in pixels": edit("annotations", lambda entry: entry.update(bbox=[0.1, 0.1, 0.5, 0.5])),
    "has no annotations": lambda content, _: content["annotations"].clear(),
    "lists no images": lambda content, _: content.update(images=[], annotations=[]),
    r"categories \['Triangle'\].*lacks their \['triangle'\]": first("categories", name="Triangle"),
    "more than the limit": lambda _, pictures: Image.new("1", (12000, 12000)).save(pictures / "0001.png"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named_before_training(message, clean, pictures):
    content = copy.deepcopy(clean)
    FAULTS[message](content, pictures)
    with pytest.raises(DataError, match=message):
        dataset(content, pictures)


def test_what_the_quick_check_passes_over_is_caught_later(clean, pictures, monkeypatch):
    monkeypatch.setattr(checks, "_QUICK_SAMPLE", 1)
    (pictures / "0002.png").write_bytes((pictures / "0002.png").read_bytes()[:300])
    Image.new("RGB", (32, 32)).save(pictures / "0003.png")
    data = dataset(clean, pictures)
    for index, message in [(1, "0002.png' is damaged"), (2, "0003.png' is 32×32")]:
        with pytest.raises(DataError, match=message):
            data[index]
    with pytest.raises(DataError, match="(?s)2 faults.*0002.png.*0003.png"):
        data.check_everything()


def test_files_past_the_limits_are_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(DataError, match="may have 8"):
        read_annotations(str(tmp_path / "huge.json"))
    (tmp_path / "deep.json").write_text("[" * 10**6)
    with pytest.raises(DataError, match="cannot be read as JSON"):
        read_annotations(str(tmp_path / "deep.json"))


junk = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 10**20) | st.floats() | st.text("0a1", max_size=3),
    lambda inner: st.lists(inner, max_size=7) | st.dictionaries(st.sampled_from(["size", "counts", "id"]), inner),
    max_leaves=8,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), junk)
def test_any_edit_gives_a_named_fault_or_consistent_annotations(clean, tmp_path_factory, seed, value):
    content, rng = copy.deepcopy(clean), random.Random(seed)
    entry = rng.choice([content, *(rng.choice(content[kind]) for kind in ("images", "categories", "annotations"))])
    entry[rng.choice(list(entry))] = value
    if rng.random() < 0.3:
        del entry[rng.choice(list(entry))]
    (file := tmp_path_factory.getbasetemp() / "edited.json").write_text(json.dumps(content))
    try:
        result = read_annotations(str(file))
    except DataError as error:
        assert "edited.json" in str(error)
        return
    images, categories = ({entry["id"] for entry in result[kind]} for kind in ("images", "categories"))
    assert len(images) == len(result["images"]) and len(class_names(result)) == len(set(class_names(result)))
    for annotation in result["annotations"]:
        assert annotation["image_id"] in images and annotation["category_id"] in categories
        assert len(annotation["bbox"]) == 4 and annotation["area"] >= 0


def test_own_data_needs_no_config_and_its_names_travel(clean, pictures, tmp_path, capsys):
    content = copy.deepcopy(clean)
    content["categories"][0]["name"] = "dreieck $\\x$ ä"
    content["categories"].append(dict(id=0, name="_background_"))
    (file := tmp_path / "labels.json").write_text(json.dumps(content))
    config = tiny_config("maskrcnn_mpvit_s", tmp_path)
    mpvit("check-data", config, "--train-data", pictures, file)
    assert f"5 images (0 without objects), {len(content['annotations'])} objects" in capsys.readouterr().out
    mpvit(
        "train",
        config,
        "--train-data",
        pictures,
        file,
        "--val-data",
        pictures,
        file,
        "--work-dir",
        tmp_path / "run",
        "--max-iters",
        1,
    )
    mpvit("test", config, tmp_path / "run/iter_1.pth", "--val-data", pictures, file, "--work-dir", tmp_path / "test")
    assert scores(tmp_path / "test") == scores(tmp_path / "run")
    mpvit("predict", config, tmp_path / "run/iter_1.pth", pictures / "0001.png", "--out", tmp_path / "out")
    names = ["dreieck $\\x$ ä", "square", "circle"]
    found = json.loads((tmp_path / "out/0001.json").read_text(encoding="utf-8"))
    assert found and all(detection["class"] == names[detection["label"]] for detection in found)
