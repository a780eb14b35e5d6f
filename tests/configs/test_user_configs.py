"""Our backbones in other people's configs, through upstream's own Runner and inference interfaces."""

import re

import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS
from mmengine.runner import Runner

from mpvit_plugins import MPViT
from mpvit_plugins.engine.config import load_config
from mpvit_plugins.errors import ConfigError
from mpvit_plugins.integrations.toolbox import toolbox_for

from ..helpers import ROOT, mpvit, parity_weights, scores
from ..tiny import ARCH, SHAPES, read_weights, same_weights, shrink, tiny_config

PICTURE = np.random.default_rng(0).integers(0, 255, (50, 70, 3), np.uint8)
UPSTREAM = {
    "FCOS": ("mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py", (0, 1, 2, 3)),
    "Faster R-CNN": ("mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py", (0, 1, 2, 3)),
    "DINO": ("mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py", (1, 2, 3)),
    "Semantic FPN": ("mmseg::sem_fpn/fpn_r50_4xb4-160k_ade20k-512x512.py", (0, 1, 2, 3)),
    "SegFormer": ("mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py", (0, 1, 2, 3)),
}
DOCUMENTED = {
    f"{page.name}-{number}": block
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("configs/*/README.md"))]
    for number, block in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    if "custom_imports" in block or "config_path" in block
}


def prepared(text, folder, shapes, scenes):
    """A user's config file, shrunken and pointed at generated data."""
    (folder / "mine.py").write_text(text)
    toolbox = toolbox_for(load_config(str(folder / "mine.py")))
    cfg, detects = toolbox.cfg, toolbox.cfg.default_scope == "mmdet"
    shrink(cfg, width=64)
    toolbox.move_data(str(shapes if detects else scenes))
    if detects:
        toolbox.set_classes(SHAPES)
    if "num_queries" in cfg.model:
        cfg.model.num_queries = 20
    cfg.work_dir = str(folder)
    return cfg


@pytest.mark.parametrize("name", UPSTREAM)
def test_upstreams_runner_and_inference_interfaces(name, tmp_path, shapes, scenes):
    base, out_indices = UPSTREAM[name]
    text = (
        f"_base_ = {base!r}\ncustom_imports = dict(imports=['mpvit_plugins'])\n"
        f"model = dict(backbone=dict(_delete_=True, type='MPViT', out_indices={out_indices}))\n"
    )
    cfg = prepared(text, tmp_path, shapes, scenes)
    cfg.model.pop("pretrained", None)
    cfg.merge_from_dict({f"{split}_dataloader.persistent_workers": False for split in ("train", "val", "test")})
    cfg.train_cfg, cfg.param_scheduler = dict(by_epoch=False, max_iters=2), None
    cfg.log_processor = dict(by_epoch=False)
    cfg.default_hooks.checkpoint = dict(type="CheckpointHook", by_epoch=False)
    torch.save(start := MPViT(ARCH).state_dict(), tmp_path / "start.pth")
    cfg.model.backbone.update(init_cfg=dict(type="Pretrained", checkpoint=str(tmp_path / "start.pth")), frozen_stages=0)
    Runner.from_cfg(cfg).train()
    checkpoint = str(tmp_path / "iter_2.pth")
    assert torch.equal(read_weights(checkpoint)["backbone.stem.0.conv.weight"], start["stem.0.conv.weight"])
    (tmp_path / "start.pth").unlink()
    cfg.test_pipeline = cfg.test_dataloader.dataset.pipeline  # `inference_model` reads this copy.
    cfg.dump(config := str(tmp_path / "resolved.py"))
    if base.startswith("mmdet"):
        from mmdet.apis import DetInferencer, inference_detector, init_detector

        model = init_detector(config, checkpoint, device="cpu")
        expected = inference_detector(model, PICTURE).pred_instances.scores.tolist()
        assert (
            DetInferencer(config, checkpoint, "cpu", show_progress=False)(PICTURE)["predictions"][0]["scores"]
            == expected
        )
    else:
        from mmseg.apis import MMSegInferencer, inference_model, init_model

        model = init_model(config, checkpoint, device="cpu")
        expected = inference_model(model, PICTURE).pred_sem_seg.data[0].numpy()
        assert (MMSegInferencer(config, checkpoint, device="cpu")(PICTURE)["predictions"] == expected).all()
    assert same_weights(model.state_dict(), read_weights(checkpoint))


@pytest.mark.parametrize("name", [name for name, text in DOCUMENTED.items() if "MPViT" in text or "mpvit/" in text])
def test_documented_configs_train(name, tmp_path, shapes, scenes):
    (tmp_path / "as_written.py").write_text(DOCUMENTED[name])
    mpvit("info", tmp_path / "as_written.py", "--size", 64, 64)  # Checks the channels, before they are shrunken.
    prepared(DOCUMENTED[name], tmp_path, shapes, scenes).dump(tmp_path / "small.py")
    mpvit("train", tmp_path / "small.py", "--max-iters", 1)
    assert (tmp_path / "iter_1.pth").exists() and isinstance(scores(tmp_path), dict)


@pytest.mark.parametrize(
    ("name", "option", "message"),
    [
        ("maskrcnn_mpvit_s", "model.neck.in_channels=[256,512,1024,2048]", r"neck.*Set in_channels=\[16, 24, 32, 32\]"),
        ("upernet_mpvit_s", "model.decode_head.in_channels=[1,2,3,4]", r"decode_head.*=\[16, 24, 32, 32\]"),
        ("upernet_mpvit_s", "model.auxiliary_head.in_channels=1024", "auxiliary_head.*Set in_channels=32"),
        ("maskrcnn_mpvit_s", "model.backbone.depth=50", "depth=50.*_delete_=True"),
        ("maskrcnn_mpvit_s", "model.roi_head.mask_head.num_classes=80", "FCNMaskHead has num_classes=80.*3 classes"),
        ("maskrcnn_mpvit_s", "nonsense", "KEY=VALUE"),
    ],
)
def test_train_names_what_does_not_fit(name, option, message, tmp_path, shapes, scenes):
    config = tiny_config(name, tmp_path, *((shapes, SHAPES) if "rcnn" in name else (scenes,)))
    with pytest.raises(ConfigError, match=message):
        mpvit("train", config, "--work-dir", tmp_path, "--cfg-options", option)


def test_layer_wise_decay_keeps_the_other_settings():
    model = torch.nn.ModuleDict(dict(backbone=MPViT(ARCH), head=torch.nn.Linear(2, 2)))
    constructor = dict(type="LayerDecayConstructor", paramwise_cfg=dict(layer_decay_rate=0.5, norm_decay_mult=0))
    wrapper = dict(optimizer=dict(type="AdamW", lr=1.0, weight_decay=0.1))
    groups = OPTIM_WRAPPER_CONSTRUCTORS.build(dict(constructor, optim_wrapper_cfg=wrapper))(
        model
    ).optimizer.param_groups
    settings = {group["params"][0]: (group["lr"], group["weight_decay"]) for group in groups}
    expected = {
        "head.weight": (1, 0.1),
        "backbone.stages.3.interaction.conv.weight": (0.5, 0.1),
        "backbone.stages.1.encoder.layers.1.mlp_norm.weight": (0.5**3, 0),
        "backbone.stages.1.encoder.layers.0.qkv.weight": (0.5**4, 0.1),
        "backbone.stem.0.conv.weight": (0.5**6, 0.1),
    }
    assert {name: settings[model.get_parameter(name)] for name in expected} == expected
    assert len(settings) == len(list(model.parameters()))


def test_init_detector_takes_the_authors_keys(tmp_path):
    from mmdet.apis import init_detector

    cfg = Config.fromfile(ROOT / "configs/mpvit/quickstart.py")
    weights = parity_weights("mpvit_tiny")
    torch.save(
        {"model": {f"backbone.bottom_up.backbone.{key}": value for key, value in weights.items()}}, tmp_path / "w.pth"
    )
    model = init_detector(cfg, str(tmp_path / "w.pth"), device="cpu", palette="random")
    assert torch.equal(model.backbone.stages[3].interaction.conv.weight, weights["mhca_stages.3.aggregate.conv.weight"])
