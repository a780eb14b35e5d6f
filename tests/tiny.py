"""Our real configs, shrunken to run in a moment, and small generated datasets for them."""

import numpy as np
import torch
from PIL import Image, ImageDraw

from mpvit_plugins import config_path
from mpvit_plugins.engine.config import load_config
from mpvit_plugins.integrations.toolbox import nested, toolbox_for

ARCH = dict(paths=(2, 2, 1, 1), layers=(1, 2, 1, 1), widths=(16, 16, 24, 32), mlp_ratio=1)
CHANNELS = [16, 24, 32, 32]
SHAPES = ["triangle", "square", "circle"]


def shrink(cfg, size=64, width=16):
    model = cfg.model
    backbone = model.backbone
    backbone.arch = ARCH
    backbone.pop("init_cfg", None)
    channels = [CHANNELS[index] for index in backbone.get("out_indices", range(4))]
    narrow = not model.get("decoder")  # A DETR's width is written in many ways.
    for part in nested({name: part for name, part in model.items() if name != "backbone"}):
        for key, value in part.items():
            if narrow and key.endswith("channels") and isinstance(value, int):
                part[key] = width
        for key, most in dict(num_layers=1, num_convs=1, stacked_convs=1, nms_pre=50, max_per_img=20, num=16).items():
            if key in part:
                part[key] = min(part[key], most)
    if "in_channels" in (model.get("neck") or {}):
        model.neck.in_channels = channels
        if "decode_head" in model:
            model.decode_head.in_channels = [width] * 4
    elif "decode_head" in model:
        model.decode_head.in_channels = channels
        if model.get("auxiliary_head"):
            model.auxiliary_head.in_channels = channels[2]
    else:
        model.head.in_channels = channels[-1]
    if "size" in model.get("data_preprocessor", {}):
        model.data_preprocessor.size = (size, size)

    for split in ("train", "val", "test"):
        loader = cfg[f"{split}_dataloader"]
        loader.update(num_workers=0, batch_size=2 if split == "train" else 1)
        for step in nested(loader.dataset.pipeline):
            for key in {"scale", "crop_size"} & step.keys():
                step[key] = size if isinstance(step[key], int) else (size, size)
            if "scales" in step:
                step["scales"] = [(size, size), (size + 16, size + 16)]
    cfg.randomness = {**cfg.get("randomness", {}), "seed": 0}
    cfg.log_level = "WARNING"
    return cfg


def tiny_config(name, folder, data_root=None, classes=None, size=64, **options):
    """Writes a shrunken copy of a shipped config. `options` are dotted keys, with __ for the dots."""
    toolbox = toolbox_for(shrink(load_config(config_path(f"mpvit/{name}.py")), size))
    if data_root:
        toolbox.move_data(str(data_root))
    if classes:
        toolbox.set_classes(classes)
    toolbox.cfg.merge_from_dict({key.replace("__", "."): value for key, value in options.items()})
    toolbox.cfg.dump(folder / f"{name}.py")
    return folder / f"{name}.py"


def draw_scenes(root):
    """In ADE20K's layout: a bright rectangle (label 2) on a dark ground (label 1), under an unlabelled top row."""
    rng = np.random.default_rng(0)
    for split, count in {"training": 6, "validation": 3, "testing": 2}.items():
        for number in range(count):
            mask = Image.new("L", tuple(rng.integers(56, 80, 2).tolist()), 1)
            ImageDraw.Draw(mask).rectangle([*rng.integers(2, 20, 2), *rng.integers(35, 54, 2)], 2)
            labels = np.array(mask)
            picture = (labels[..., None] * 100 + rng.integers(-40, 40, (*labels.shape, 3))).astype(np.uint8)
            labels[0] = 0
            _save(picture, root / "images" / split / f"{split}_{number}.jpg")
            if split != "testing":
                _save(labels, root / "annotations" / split / f"{split}_{number}.png")


def draw_classes(root):
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        for number in range(3):
            picture = rng.integers(0, 80, (70, 60, 3), np.uint8)
            picture[..., channel] += 150
            _save(picture, root / name / f"{name}{number}.jpg")


def read_weights(path):
    from mpvit_plugins.checkpoints.files import read_checkpoint

    return read_checkpoint(path)["state_dict"]


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def _save(array, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
