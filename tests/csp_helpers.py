"""Small CSPNets for tests."""

import torch

from mpvit_plugins import CSPNet

from .benchmarks.cspnet import randomised
from .helpers import relative_error

SMALL = {
    "darknet": dict(family="darknet", depths=(1, 1, 2, 1, 1), widths=(8, 16, 24, 32, 64)),
    "resnet": dict(family="resnet", depths=(1, 2, 1, 1), widths=(8, 16, 24, 64)),
    "resnext": dict(family="resnext", depths=(1, 1, 1, 1), widths=(64, 64, 128, 128)),
    "densenet": dict(family="densenet", depths=(2, 3, 2, 2), growth=5),
}


def small(family="darknet", seed=0, **options):
    torch.manual_seed(seed)
    return randomised(CSPNet(SMALL[family], **options))


def assert_same_maps(actual, expected, tolerance=1e-5):
    for a, e in zip(actual, expected, strict=True):
        assert a.shape == e.shape and relative_error(a, e) < tolerance


def state_of(model):
    return {key: value.clone() for key, value in model.state_dict().items()}


def has_state(model, state):
    return model.state_dict().keys() == state.keys() and all(v.equal(state[k]) for k, v in model.state_dict().items())
