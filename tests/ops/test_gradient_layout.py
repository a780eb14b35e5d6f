"""On a CPU, InstanceNorm and PyTorch 2.1's GELU have a wrong backward pass for a channels-last gradient."""

import copy

import pytest
import torch
from torch import nn

import mpvit_plugins
from mpvit_plugins import CSPNet, MPViT, NonLocalSparseAttention

from ..helpers import relative_error

OPTIONS = dict(norm_cfg=dict(type="IN"), out_indices=0)
SMOOTH = dict(act_cfg=dict(type="SiLU"), **OPTIONS)


class Head(nn.Module):
    def __init__(self, norm_cfg=None, act_cfg=None, before=nn.Identity, scales=(2,)):
        super().__init__()
        options = dict(in_channels=[3, 3], in_index=[0, 1], channels=16, num_classes=3, pool_scales=scales)
        self.head = mpvit_plugins.FastUPerHead(**options, norm_cfg=norm_cfg, act_cfg=act_cfg, dropout_ratio=0)
        self.before = before()

    def forward(self, x):
        return self.head([self.before(x), x[..., ::2, ::2]])


NETWORKS = {
    "MPViT": lambda: MPViT("tiny", **OPTIONS),
    **{arch: lambda arch=arch: CSPNet(arch, **SMOOTH) for arch in ("darknet53", "resnet50", "densenet121")},
    "FastUPerHead": lambda: Head(norm_cfg=dict(type="IN")),
    "before FastUPerHead": lambda: Head(before=lambda: nn.InstanceNorm2d(3)),
    "GELU in FastUPerHead": lambda: Head(act_cfg=dict(type="GELU"), scales=(1, 2)),
    "GELU before FastUPerHead": lambda: Head(before=nn.GELU),
    "GELU in CSPNet": lambda: CSPNet("darknet53", act_cfg=dict(type="GELU"), out_indices=2).eval(),
    "GELU before NLSA": lambda: nn.Sequential(nn.Conv2d(3, 16, 8, 8), nn.GELU(), NonLocalSparseAttention(16)),
    "before MPViT": lambda: nn.Sequential(nn.InstanceNorm2d(3), MPViT("tiny", **OPTIONS)),
    "before CSPNet": lambda: nn.Sequential(nn.InstanceNorm2d(3), CSPNet(**SMOOTH)),
    "NLSA": lambda: nn.Sequential(nn.Conv2d(3, 16, 8, 8), nn.InstanceNorm2d(16), NonLocalSparseAttention(16)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_gradient_for_one_image_predicts_the_loss(name):
    model, x, step = NETWORKS[name](), torch.randn(1, 3, 88, 88, requires_grad=True), torch.randn(1, 3, 88, 88)
    y = model(x)[0]
    target = torch.randn(y.shape)
    (grad,) = torch.autograd.grad(y, x, target)
    exact = copy.deepcopy(model).double()
    with torch.no_grad():
        ahead, behind = ((exact(x + size * step.double())[0] * target).sum() for size in (1e-7, -1e-7))
    assert relative_error((grad * step).sum().double(), (ahead - behind) / 2e-7) < 1e-2
