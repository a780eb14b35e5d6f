"""PyTorch's CPU InstanceNorm has a wrong backward pass for one image whose gradient is channels last."""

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
    def __init__(self):
        super().__init__()
        options = dict(in_channels=[3, 3], in_index=[0, 1], channels=16, num_classes=3, pool_scales=(2,))
        self.head = mpvit_plugins.FastUPerHead(**options, norm_cfg=dict(type="IN"), act_cfg=None, dropout_ratio=0)

    def forward(self, x):
        return self.head([x, x[..., ::2, ::2]])


NETWORKS = {
    "MPViT": lambda: MPViT("tiny", **OPTIONS),
    **{arch: lambda arch=arch: CSPNet(arch, **SMOOTH) for arch in ("darknet53", "resnet50", "densenet121")},
    "FastUPerHead": Head,
    "NLSA": lambda: nn.Sequential(nn.Conv2d(3, 16, 8, 8), nn.InstanceNorm2d(16), NonLocalSparseAttention(16)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_instance_norms_gradient_for_one_image_predicts_the_loss(name):
    model, x, step = NETWORKS[name](), torch.randn(1, 3, 88, 88, requires_grad=True), torch.randn(1, 3, 88, 88)
    y = model(x)[0]
    target = torch.randn(y.shape)
    (grad,) = torch.autograd.grad(y, x, target)
    exact = copy.deepcopy(model).double()
    with torch.no_grad():
        ahead, behind = ((exact(x + size * step.double())[0] * target).sum() for size in (1e-7, -1e-7))
    assert relative_error((grad * step).sum().double(), (ahead - behind) / 2e-7) < 1e-2
