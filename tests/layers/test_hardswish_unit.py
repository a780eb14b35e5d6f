import copy

import pytest
import torch
from torch import nn

from mpvit_plugins.layers.hardswish_unit import HardswishUnit

from ..benchmarks.cspnet import randomised
from ..benchmarks.harness import kept_for_backward
from ..helpers import SquashedNorm, relative_error

EDITS = {
    "none": lambda unit: None,
    "fixed statistics": lambda unit: unit.norm.eval(),
    "fixed weights": lambda unit: unit.norm.requires_grad_(False),
    "zero weights": lambda unit: nn.init.zeros_(unit.norm.weight[::2]),
    "cumulative mean": lambda unit: setattr(unit.norm, "momentum", None),
    "untracked": lambda unit: setattr(unit.norm, "track_running_stats", False),
    "no statistics": lambda unit: setattr(unit, "norm", nn.BatchNorm2d(32, track_running_stats=False)),
    "no weights": lambda unit: setattr(unit, "norm", nn.BatchNorm2d(32, affine=False)),
    "subclass": lambda unit: setattr(unit, "norm", SquashedNorm(32)),
    "other activation": lambda unit: setattr(unit, "act", nn.Tanh()),
    "hooked norm": lambda unit: unit.norm.register_forward_hook(lambda module, x, y: -y),
    "hooked activation": lambda unit: unit.act.register_forward_pre_hook(lambda module, x: -x[0]),
}


def unit_and_map():
    unit = randomised(HardswishUnit(16, 32, norm_cfg=dict(type="BN")))
    unit.norm.weight.data *= 3  # To reach all three pieces of Hardswish.
    return unit, torch.randn(2, 16, 47, 53).contiguous(memory_format=torch.channels_last).requires_grad_()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("edit", EDITS)
def test_trains_as_its_three_modules_do(edit, layout):
    (unit, x), results = unit_and_map(), []
    EDITS[edit](unit)
    plain = copy.deepcopy(nn.Sequential(*unit.children()))
    grad = torch.randn(2, 32, 47, 53).contiguous(memory_format=layout)
    for model in (unit, plain):
        y, leaves = model(x), [x, *(weight for weight in model.parameters() if weight.requires_grad)]
        results.append([y, *torch.autograd.grad(y, leaves, grad), *(buffer + 1.0 for buffer in model.buffers())])
    assert max(relative_error(*pair) for pair in zip(*results, strict=True)) < 1e-4


@pytest.mark.parametrize("training", [False, True])
def test_keeps_one_map_after_the_convolution(training):
    unit, x = unit_and_map()
    assert kept_for_backward(lambda: unit.train(training)(x), [x, *unit.parameters()]) < 1.01 * 2 * x.nbytes


def test_vmap_over_backward_works_with_fixed_statistics():
    unit, x = unit_and_map()
    y = unit.eval()(x)
    grads = torch.randn(2, *y.shape)

    def backward(grad):
        return torch.autograd.grad(y, x, grad, retain_graph=True)[0]

    assert relative_error(torch.vmap(backward)(grads), torch.stack([*map(backward, grads)])) < 1e-5
