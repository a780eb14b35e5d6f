from functools import cache

import pytest
import torch
import yaml
from mmengine import Config

from mpvit_plugins import config_path
from mpvit_plugins.compat import uses_mmcv_lite
from mpvit_plugins.errors import ConfigError
from mpvit_plugins.integrations.toolbox import toolbox_for

from ..helpers import ROOT, mpvit, scores
from ..tiny import SHAPES, read_weights, tiny_config

FOLDER = ROOT / "configs/mpvit"
LISTED = {model["Name"]: model for model in yaml.safe_load((FOLDER / "metafile.yml").read_text())["Models"]}
ARCHS = {"t": "tiny", "xs": "xsmall", "s": "small", "b": "base"}


@cache
def resolved(name):
    return Config.fromfile(config_path(f"mpvit/{name}.py"))


def rates(cfg, steps):
    """The learning rate at some iterations, from the real schedulers."""
    from mmengine.registry import PARAM_SCHEDULERS

    optimizer = torch.optim.SGD([torch.zeros(1)], cfg.optim_wrapper.optimizer.lr)
    schedulers = [PARAM_SCHEDULERS.build(dict(part, optimizer=optimizer)) for part in cfg.param_scheduler]
    found = []
    for step in range(max(steps) + 1):
        found += [optimizer.param_groups[0]["lr"]] * (step in steps)
        for scheduler in schedulers:
            scheduler.step()
    return found


def test_the_metafile_lists_every_config():
    assert {*LISTED, "quickstart"} == {file.stem for file in FOLDER.glob("*.py")}
    assert len(LISTED) == 25


@pytest.mark.parametrize("name", LISTED)
def test_builds_with_the_listed_parameter_count(name):
    cfg = resolved(name)
    with torch.device("meta"):
        model = toolbox_for(cfg).build_model()
    count = sum(parameter.numel() for parameter in model.parameters())
    assert count == LISTED[name]["Metadata"]["Parameters"]
    assert f"({name}.py) | {count / 1e6:.1f} M |" in (FOLDER / "README.md").read_text()
    arch = ARCHS[name.split("_mpvit_")[1].removesuffix("_3x")]
    assert cfg.model.backbone.arch == arch
    assert (
        cfg.train_dataloader.batch_size * 8 == cfg.auto_scale_lr.base_batch_size == (1024 if "imagenet" in name else 16)
    )
    if "imagenet" not in name:
        assert cfg.model.backbone.init_cfg.checkpoint == f"pretrained/mpvit_{arch}.pth"
        assert cfg.model.backbone.norm_cfg.type == "SyncBN"
        assert all(parameter.requires_grad for parameter in model.backbone.parameters())
        reader = cfg.model.get("neck") or cfg.model.decode_head
        assert reader.in_channels == model.backbone.out_channels


@pytest.mark.parametrize("name", [name for name in LISTED if "rcnn" in name or "retinanet" in name])
def test_coco_recipe(name):
    cfg, long, variant = resolved(name), name.endswith("3x"), name.split("_mpvit_")[1].removesuffix("_3x")
    assert cfg.optim_wrapper.optimizer == dict(type="AdamW", lr=1e-4, weight_decay=0.05)
    assert cfg.optim_wrapper.clip_grad.max_norm == 1 and "paramwise_cfg" not in cfg.optim_wrapper
    warm_up, steps = cfg.param_scheduler
    assert (warm_up.start_factor, warm_up.end, warm_up.by_epoch, steps.by_epoch, steps.gamma) == (
        0.01,
        1000,
        False,
        False,
        0.1,
    )
    assert [*steps.milestones, cfg.train_cfg.max_iters] == ([210000, 250000, 270000] if long else [60000, 80000, 90000])
    assert cfg.model.backbone.drop_path_rate == dict(t=0.1, xs=0.1, s=0.2, b=0.5 if "cascade" in name else 0.4)[variant]
    dataset = cfg.train_dataloader.dataset
    assert dataset.filter_cfg.filter_empty_gt is False
    assert dataset.pipeline[1].with_mask == ("rcnn" in name) == ("segm" in cfg.test_evaluator.metric)
    if long:
        (resize,), (first, crop, last) = dataset.pipeline[3].transforms
        assert resize.scales == last.scales == [(side, 1333) for side in range(480, 801, 32)]
        assert ([min(scale) for scale in first.scales], crop.crop_size) == ([400, 500, 600], (384, 600))
    else:
        assert dataset.pipeline[2].scale == (1333, 800)
    assert "rcnn" in name or cfg.model.neck.add_extra_convs == "on_input"


def test_ade20k_recipe():
    small, base = resolved("upernet_mpvit_s"), resolved("upernet_mpvit_b")
    assert (small.model.backbone.drop_path_rate, base.model.backbone.drop_path_rate) == (0.2, 0.4)
    assert small.optim_wrapper.optimizer == dict(type="AdamW", lr=6e-5, weight_decay=0.01)
    assert rates(small, (0, 1500, 80000)) == pytest.approx([6e-11, 6e-5 * (1 - 1500 / 160000), 3e-5], rel=1e-3)
    head, auxiliary = small.model.decode_head, small.model.auxiliary_head
    assert (head.type, head.channels, head.num_classes, head.norm_cfg.type) == ("FastUPerHead", 512, 150, "SyncBN")
    assert (auxiliary.channels, auxiliary.in_index, auxiliary.loss_decode.loss_weight) == (256, 2, 0.4)
    assert (small.train_cfg.max_iters, small.crop_size, small.model.test_cfg.mode) == (160000, (512, 512), "whole")


def test_imagenet_recipe():
    assert [resolved(f"imagenet_mpvit_{v}").model.backbone.drop_path_rate for v in ARCHS] == [0, 0, 0.05, 0.3]
    cfg = resolved("imagenet_mpvit_s")
    optimizer, (warm_up, cosine) = cfg.optim_wrapper.optimizer, cfg.param_scheduler
    assert (optimizer.type, optimizer.lr, optimizer.weight_decay, cfg.train_cfg.max_epochs) == (
        "AdamW",
        1e-3,
        0.05,
        300,
    )
    assert cfg.optim_wrapper.paramwise_cfg == dict(norm_decay_mult=0, bias_decay_mult=0)
    assert (warm_up.start_factor * optimizer.lr, warm_up.end, cosine.eta_min) == (1e-6, 5, 1e-5)
    assert [augment.alpha for augment in cfg.model.train_cfg.augments] == [0.8, 1.0]
    assert (cfg.model.head.loss.label_smooth_val, cfg.train_dataloader.sampler.type) == (0.1, "RepeatAugSampler")
    augment, erase = cfg.train_dataloader.dataset.pipeline[3:5]
    assert (augment.policies, augment.magnitude_level, augment.magnitude_std, erase.erase_prob) == (
        "timm_increasing",
        9,
        0.5,
        0.25,
    )


def test_deformable_detr_recipe():
    cfg = resolved("deformable_detr_mpvit_s")
    assert (cfg.train_cfg.max_epochs, cfg.model.backbone.drop_path_rate) == (50, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("amp", [[], ["--amp"]], ids=["float32", "amp"])
@pytest.mark.parametrize("name", ["retinanet_mpvit_t_3x", "cascade_maskrcnn_mpvit_s_3x", "deformable_detr_mpvit_s"])
def test_the_other_detectors_train_and_predict(name, amp, tmp_path, shapes):
    # RetinaNet gets no 1×1 map to reduce: on some CPUs, PyTorch gives such a bf16 convolution NaN gradients.
    config = tiny_config(
        name, tmp_path, shapes, SHAPES, 160 if "retinanet" in name else 64, model__test_cfg__score_thr=0
    )
    if amp and "rcnn" in name and not uses_mmcv_lite() and not torch.cuda.is_available():
        with pytest.raises(ConfigError, match="take no bf16"):
            mpvit("train", config, "--work-dir", tmp_path, *amp)
        return
    mpvit("train", config, "--work-dir", tmp_path, "--max-iters", 2, *amp)
    assert 0 <= scores(tmp_path)["coco/bbox_mAP"] <= 1
    assert all(tensor.isfinite().all() for tensor in read_weights(tmp_path / "iter_2.pth").values())
