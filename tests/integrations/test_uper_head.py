import pytest
import torch
from mmengine.registry import MODELS
from mmseg.models.decode_heads import UPerHead
from torch import nn

from mpvit_plugins import FastUPerHead

from ..benchmarks.cspnet import randomised
from ..helpers import SquashedNorm, relative_error

OPTIONS = dict(in_channels=[4, 6, 8, 8], in_index=[0, 1, 2, 3], channels=8, num_classes=5, norm_cfg=dict(type="BN"))
PYRAMIDS = {
    "odd": [(23, 17), (12, 9), (6, 5), (3, 3)],
    "dilated": [(16, 16), (8, 8), (8, 8), (8, 8)],
    "one resolution": [(7, 7)] * 4,
    "tall": [(140, 6), (70, 3), (35, 2), (18, 1)],
}


def odd_maps(images):
    return [torch.randn(images, c, *size) for c, size in zip(OPTIONS["in_channels"], PYRAMIDS["odd"], strict=True)]


@pytest.mark.parametrize("pyramid", PYRAMIDS)
@pytest.mark.parametrize(
    "changes", [{}, dict(align_corners=True), dict(norm_cfg=None), dict(conv_cfg=dict(type="ConvWS"))], ids=str
)
def test_has_upstreams_checkpoints_outputs_and_gradients(pyramid, changes, device):
    theirs, ours = (kind(**{**OPTIONS, **changes}).to(device).double() for kind in (UPerHead, FastUPerHead))
    ours.load_state_dict(theirs.state_dict())
    sizes = zip(OPTIONS["in_channels"], PYRAMIDS[pyramid], strict=True)
    maps = [
        torch.randn(3, channels, *size, dtype=torch.float64).to(device).requires_grad_() for channels, size in sizes
    ]
    results = []
    for head in (theirs, ours):
        torch.manual_seed(0)
        output = head(maps)
        gradients = torch.autograd.grad(output.square().sum(), [*maps, *head.parameters()])
        results.append((output, gradients, head.state_dict(), head.eval()(maps)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("bf16", [False, True])
@torch.no_grad()
def test_inference_in_float32_and_bf16(device, bf16):
    theirs, ours = UPerHead(**OPTIONS).eval(), MODELS.build(dict(OPTIONS, type="FastUPerHead")).eval()
    ours.load_state_dict(theirs.state_dict())
    maps = odd_maps(1)
    with torch.autocast(device, torch.bfloat16, enabled=bf16):
        output = ours.to(device)([x.to(device) for x in maps])
    assert relative_error(output.cpu(), theirs(maps)) < (0.03 if bf16 else 1e-5)


@torch.no_grad()
def test_inference_with_wide_layers():
    theirs, ours = (kind(**{**OPTIONS, "channels": 128}).eval() for kind in (UPerHead, FastUPerHead))
    ours.load_state_dict(theirs.state_dict())
    maps = [torch.randn(1, c, 70 >> level, 66 >> level) for level, c in enumerate(OPTIONS["in_channels"])]
    assert relative_error(ours(maps), theirs(maps)) < 1e-5


@pytest.mark.parametrize("unit", ["fpn_convs.0", "fpn_convs.0.conv", "fpn_bottleneck.conv"])
@pytest.mark.parametrize("kind", ["register_full_backward_hook", "register_full_backward_pre_hook"])
def test_backward_hooks_fire(unit, kind):
    head, calls = FastUPerHead(**OPTIONS), []
    getattr(head.get_submodule(unit), kind)(lambda *_: calls.append(None))
    head([torch.randn(2, c, 8, 8) for c in OPTIONS["in_channels"]]).sum().backward()
    assert len(calls) == 1


def test_trains_on_one_image():
    head = FastUPerHead(**OPTIONS)
    maps = odd_maps(1)
    head(maps).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())
    assert all(module.training for module in head.modules())


@pytest.mark.parametrize("watched", [None, "lateral_convs.0.conv", "fpn_convs.1.bn", "fpn_bottleneck.activate"])
@torch.no_grad()
def test_inference_follows_the_norms_and_leaves_inputs_and_watched_maps_alone(watched):
    theirs, ours = randomised(UPerHead(**OPTIONS)).eval(), FastUPerHead(**OPTIONS).eval()
    ours.load_state_dict(theirs.state_dict())
    maps = odd_maps(2)
    results = []
    for head in (theirs, ours):
        seen, inputs = [], [x.clone(memory_format=torch.channels_last) for x in maps]
        if watched:
            head.get_submodule(watched).register_forward_hook(lambda _, __, y, seen=seen: seen.append(y))
        results.append((head(inputs), inputs, seen))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("gradients", [False, True])
def test_an_empty_batch(gradients):
    maps = odd_maps(0)
    with torch.set_grad_enabled(gradients):
        assert FastUPerHead(**OPTIONS).eval()(maps).shape == (0, 5, 23, 17)


@pytest.mark.parametrize(
    ("parent", "name", "module"),
    [
        ("fpn_convs.0", "bn", SquashedNorm(8)),
        ("lateral_convs.0", "conv", nn.Conv2d(4, 8, 1, groups=2)),
        ("fpn_convs.0", "conv", nn.Conv2d(8, 8, 3, padding=1, groups=8)),
        ("lateral_convs", "2", nn.Identity()),
    ],
)
@torch.no_grad()
def test_replaced_modules_are_followed(parent, name, module):
    theirs, ours = UPerHead(**OPTIONS), FastUPerHead(**OPTIONS)
    ours.load_state_dict(theirs.state_dict())
    for head in (theirs, ours):
        setattr(head.get_submodule(parent), name, module)
    maps = odd_maps(1)
    assert relative_error(ours.eval()(maps), theirs.eval()(maps)) < 1e-5
