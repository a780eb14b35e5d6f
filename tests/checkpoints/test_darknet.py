import re
import struct

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mmengine.registry import MODELS
from torch import nn

from mpvit_plugins import CSPNet, load_weights
from mpvit_plugins.errors import CheckpointError

from ..csp_helpers import SMALL, has_state, small, state_of
from ..helpers import parity_cases, parity_weights
from ..parity import recipe

MISH = dict(type="Mish")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)


@st.composite
def networks(draw):
    stages = draw(st.lists(st.tuples(st.integers(1, 3), st.integers(4, 12)), min_size=2, max_size=3))
    arch = dict(family="darknet", depths=[depth for depth, _ in stages], widths=[2 * half for _, half in stages])
    return dict(arch=arch, fusion=draw(st.sampled_from(["both", "none"])), act_cfg=MISH, out_indices=-1)


def trained(options):
    torch.manual_seed(0)
    model = CSPNet(**options)
    for key, tensor in model.state_dict().items():
        if tensor.dim():
            tensor.uniform_(0.5 if key.endswith("var") else -1, 1)
    return model


def darknet_bytes(model, version=(0, 2, 5)):
    def values(unit, kernel=None):
        norm = unit.norm
        return [
            norm.bias,
            norm.weight,
            norm.running_mean,
            norm.running_var,
            unit.conv.weight if kernel is None else kernel,
        ]

    tensors = values(model.stem.entry)
    for stage in [model.stem.stage, *model.stages]:
        blocks = [unit for block in stage.blocks for unit in block.units]
        for unit in filter(None, [stage.down, stage.skip, stage.main, *blocks, stage.inner]):
            tensors += values(unit)
        if stage.outer:
            tensors += values(stage.outer, torch.cat(stage.outer.conv.weight.chunk(2, 1)[::-1], 1))
    header = struct.pack("<3iq" if 10 * version[0] + version[1] >= 2 else "<3ii", *version, 32013312)
    return header + b"".join(tensor.detach().numpy().tobytes() for tensor in tensors)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("darknet") / "yolo.conv.137"


@pytest.fixture(scope="module")
def authors_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("darknet") / "csdarknet53.weights"
    path.write_bytes(recipe.darknet_weights("darknet_csdarknet53"))
    return path


def assert_refused(model, path, message=""):
    before = state_of(model)
    with pytest.raises(CheckpointError, match=f"{re.escape(path.name)}.*{message}"):
        load_weights(model, path)
    assert has_state(model, before)


@pytest.mark.parametrize("case", parity_cases("darknet"))
def test_parity(case, authors_file):
    model = MODELS.build(case["model"]).eval()
    load_weights(model, authors_file)
    for gradients in (False, True):
        with torch.set_grad_enabled(gradients):
            outputs = model(torch.from_numpy(recipe.draw("input", case["input"], case["salt"])))
        for output, expected in zip(outputs, case["outputs"], strict=True):
            assert recipe.error(output.detach().numpy(), expected) < 1e-4


def test_the_imagenet_files_classifier_loads_too(authors_file):
    head = nn.ModuleDict(dict(fc=nn.Linear(1024, 1000)))
    load_weights(nn.ModuleDict(dict(backbone=CSPNet(act_cfg=MISH), head=head)), authors_file)
    expected = parity_weights("darknet_csdarknet53")
    assert head.fc.weight.equal(expected["106.conv.weight"].flatten(1)) and head.fc.bias.equal(
        expected["106.conv.bias"]
    )


@seeded
@given(networks(), st.sampled_from([(0, 1, 0), (0, 2, 0), (0, 2, 5), (1, 0, 0)]), st.integers(0, 300))
def test_any_network_comes_back_whatever_follows_it(path, options, version, extra):
    source, model = trained(options), CSPNet(**options)
    path.write_bytes(darknet_bytes(source, version) + np.full(extra, -1, "<f4").tobytes())
    load_weights(model, path)
    assert has_state(model, state_of(source))


@seeded
@given(networks(), st.data())
def test_a_file_cut_anywhere_is_refused(path, options, data):
    content = darknet_bytes(trained(options))
    end = len(content) - 1
    path.write_bytes(content[: data.draw(st.integers(0, 24) | st.integers(0, end) | st.integers(end - 8, end))])
    assert_refused(CSPNet(**options), path, "cut off")


@seeded
@given(networks(), networks())
def test_another_network_is_refused(path, theirs, ours):
    source, model = trained(theirs), CSPNet(**ours)
    shapes = [[tensor.shape for tensor in network.state_dict().values()] for network in (source, model)]
    assume(shapes[0][: len(shapes[1])] != shapes[1])  # A network's first stages are a network too.
    path.write_bytes(darknet_bytes(source) + torch.randn(100_000).numpy().tobytes())
    assert_refused(model, path, "another network")


@seeded
@given(st.floats(0, 1, exclude_max=True), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_a_value_that_is_no_number_is_refused(path, place, value):
    values = np.frombuffer(darknet_bytes(small()), "<f4").copy()
    values[5 + int(place * (len(values) - 5))] = value
    path.write_bytes(values.tobytes())
    assert_refused(small(seed=1, act_cfg=MISH), path)


@pytest.mark.parametrize("content", [bytes(10**6), b"<html>Not found</html>"], ids=["zeros", "page"])
def test_a_failed_download_is_refused(path, content):
    path.write_bytes(content)
    assert_refused(small(act_cfg=MISH), path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(arch=SMALL["darknet"]), "no LeakyReLU of slope 0.01"),
        (dict(arch=SMALL["resnet"], act_cfg=MISH), "only into arch='darknet53'"),
        (dict(arch=SMALL["darknet"], act_cfg=MISH, fusion="last"), "fusion"),
        (dict(arch=SMALL["darknet"], act_cfg=MISH, fusion="first"), "fusion"),
        (dict(arch=SMALL["darknet"], act_cfg=MISH, norm_cfg=dict(type="GN", num_groups=2)), "left over"),
    ],
)
def test_a_model_that_darknet_cannot_have_trained_is_refused(path, options, message):
    path.write_bytes(darknet_bytes(small()))
    assert_refused(CSPNet(**options), path, message)
