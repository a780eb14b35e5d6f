"""Fast paths follow or refuse what users do to a network's modules."""

import copy

import pytest
import torch
from mmseg.models.decode_heads import UPerHead
from torch import nn
from torch.nn.utils import prune

from mpvit_plugins import NLSN, CSPNet, FastUPerHead, MPViT
from mpvit_plugins.errors import ConfigError
from mpvit_plugins.layers.conv import ConvNormAct

from ..helpers import relative_error
from ..tiny import ARCH

NETWORKS = {
    "mpvit": lambda: MPViT(ARCH, out_indices=3),
    "cspnet": lambda: CSPNet(dict(family="darknet", depths=(1, 1, 1), widths=(8, 16, 16)), out_indices=1),
    "nlsn": lambda: NLSN(2, 8, 1),
}
EDITS = {
    "dilation": dict(dilation=(2, 2), padding=(2, 2)),
    "reflection": dict(padding_mode="reflect"),
    "oblong stride": dict(stride=(2, 1)),
    "int stride": dict(stride=1),
}


def convs(model):
    return [module for module in model.modules() if isinstance(module, nn.Conv2d)]


@pytest.mark.parametrize("name", NETWORKS)
def test_pruned_weights_stay_current(name, either_small_map_path):
    model, x = NETWORKS[name]().eval(), torch.rand(1, 3, 40, 40)
    plain = copy.deepcopy(model)
    for conv, twin in zip(convs(model), convs(plain), strict=True):
        prune.l1_unstructured(conv, "weight", 0.3)
        twin.weight.data.copy_(conv.weight_orig.data.neg_() * conv.weight_mask)
    for _ in range(2):
        model(x)[0].sum().backward()
    with torch.no_grad():
        assert relative_error(model(x)[0], plain(x)[0]) < 1e-5


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_convolution_is_followed_in_cspnet(edit, either_small_map_path):
    model, x = NETWORKS["cspnet"]().eval(), torch.rand(1, 3, 40, 40)
    vars(model.stem.entry.conv).update(EDITS[edit])
    expected = model(x)
    with torch.no_grad():
        torch.testing.assert_close(model(x), expected, atol=1e-4, rtol=1e-4)


def test_an_edited_convolution_is_refused_in_nlsn():
    model = NETWORKS["nlsn"]()
    model.head.padding_mode = "circular"
    with pytest.raises(ConfigError, match="circular"):
        model(torch.rand(1, 3, 8, 8))


@pytest.mark.parametrize("unit", ["fpn_bottleneck", "fpn_convs.0"])
@pytest.mark.parametrize("edit", ["dilation", "reflection", "hook"])
@torch.no_grad()
def test_an_edited_head_equals_upstreams(unit, edit):
    options = dict(in_channels=[4, 4], in_index=[0, 1], channels=8, num_classes=3)
    heads = UPerHead(**options).eval(), FastUPerHead(**options).eval()
    heads[1].load_state_dict(heads[0].state_dict())
    for head in heads:
        vars(head.get_submodule(unit).conv).update(EDITS.get(edit, {}))
        if edit == "hook":
            head.get_submodule(unit).register_forward_hook(lambda module, inputs, y: -y)
    maps = [torch.randn(1, 4, 16, 16), torch.randn(1, 4, 8, 8)]
    assert relative_error(heads[1](maps), heads[0](maps)) < 1e-5


@pytest.mark.parametrize("name", NETWORKS)
def test_second_derivatives_are_right_or_refused(name):
    model, (x, direction) = NETWORKS[name]().double().eval(), torch.rand(2, 1, 3, 40, 40, dtype=torch.float64)

    def loss(x):
        return model(x)[0].square().sum()

    if name != "cspnet":
        with pytest.raises(RuntimeError, match="create_graph=True is refused"):
            torch.autograd.functional.vhp(loss, x, direction)
    else:
        ahead, behind = (torch.autograd.functional.vjp(loss, x + step * direction)[1] for step in (1e-9, -1e-9))
        assert relative_error(torch.autograd.functional.vhp(loss, x, direction)[1], (ahead - behind) / 2e-9) < 1e-3


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_forward_mode_derivatives_are_right_or_refused(name, either_small_map_path):
    model, (x, direction) = NETWORKS[name]().eval(), torch.rand(2, 1, 3, 40, 40)

    def tangent(dtype):
        model.to(dtype)
        return torch.func.jvp(lambda x: model(x)[0], (x.to(dtype),), (direction.to(dtype),))[1]

    if name == "nlsn":
        with pytest.raises(RuntimeError, match="autograd.Function"):
            tangent(torch.float32)
    else:
        assert relative_error(tangent(torch.float32).double(), tangent(torch.float64)) < 1e-3


@pytest.mark.parametrize("shape", [(1, 512, 2, 3), (2, 512, 4, 5), (1, 512, 20, 20)], ids=str)
@pytest.mark.parametrize(("kernel", "padding"), [((1, 3), 0), ((3, 1), 1)], ids=str)
@torch.no_grad()
def test_an_oblong_kernel_is_followed(kernel, padding, shape, either_small_map_path):
    unit, x = ConvNormAct(512, 192, norm_cfg=dict(type="BN"), act=None).eval(), torch.randn(shape)
    unit.conv = nn.Conv2d(512, 192, kernel, padding=padding, bias=False)
    torch.testing.assert_close(unit(x), unit.norm(unit.conv(x)))
