import copy
import functools
import http.server
import os
import threading
from argparse import Namespace

import pytest
import safetensors.torch
import torch
from mmengine.registry import MODELS
from mmengine.runner import load_checkpoint
from torch import nn

from mpvit_plugins import MPViT, load_weights
from mpvit_plugins.errors import CheckpointError, MissingFileError

from ..helpers import parity_weights
from ..tiny import ARCH, same_weights


def prefixed(prefix, tensors):
    return {prefix + key: value for key, value in tensors.items()}


def headless(tensors):
    return {key: value for key, value in tensors.items() if not key.startswith("cls_head.")}


FORMS = {
    "ImageNet": lambda w: {"model": w, "args": Namespace(lr=1e-3), "epoch": 299},
    "bare": headless,
    "DDP": lambda w: {"state_dict": prefixed("module.", w)},
    "mmseg": lambda w: {
        "state_dict": {**prefixed("backbone.", headless(w)), "decode_head.conv_seg.bias": torch.ones(2)}
    },
    "Detectron2": lambda w: {
        "model": {**prefixed("backbone.bottom_up.backbone.", headless(w)), "backbone.fpn_output2.bias": torch.ones(2)}
    },
    "no step counters": lambda w: {key: value for key, value in w.items() if "num_batches" not in key},
}


@pytest.fixture(scope="module")
def authors():
    return parity_weights("mpvit_tiny")


@pytest.fixture(scope="module")
def expected(authors):
    return MPViT.foreign_formats[0].translate(headless(authors), None)


@pytest.fixture
def save(tmp_path):
    def save(content, name="weights.pth"):
        torch.save(content, tmp_path / name)
        return str(tmp_path / name)

    return save


def with_head(classes=3, arch=ARCH):
    return nn.ModuleDict(dict(backbone=MPViT(arch), neck=nn.Linear(4, 4), head=nn.Linear(4, classes)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("route", ["load_weights", "init_cfg", "upstream's load_from"])
def test_every_form_loads_completely_by_every_route(form, route, authors, expected, save):
    path = save(FORMS[form](authors))
    if route == "load_weights":
        load_weights(backbone := MPViT("tiny"), path)
    elif route == "init_cfg":
        backbone = MODELS.build(dict(type="MPViT", arch="tiny", init_cfg=dict(type="Pretrained", checkpoint=path)))
        backbone.init_weights()
    else:
        load_checkpoint(model := copy.deepcopy(with_head(arch="tiny")), path)
        backbone = model.backbone
    assert same_weights(backbone.state_dict(), expected)


def test_upstreams_loader_cannot_leave_a_random_backbone(authors, save):
    with pytest.raises(CheckpointError, match="holds no MPViT"):
        load_checkpoint(with_head(), save({"backbone.conv1.weight": torch.ones(1)}))
    with pytest.raises(CheckpointError, match="arch='tiny'"):
        load_checkpoint(with_head(arch="xsmall"), save({"model": authors}))


def test_another_backbones_file_may_supply_the_heads_of_a_pretrained_model(save):
    load_weights((model := with_head()).backbone, save(MPViT(ARCH).state_dict()))
    load_checkpoint(model, save({"backbone.conv1.weight": torch.ones(1), "head.bias": torch.ones(3)}))
    assert model["head"].bias.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda w: w.pop("stages.3.interaction.norm.bias"), "1 tensors missing .stages.3.interaction.norm.bias"),
        (lambda w: w.update({"stages.4.extra": torch.ones(1)}), "1 tensors left over .stages.4.extra"),
        (lambda w: w.update({"stages.3.interaction.norm.bias": torch.ones(1)}), r"is \[1\], not \[32\]"),
    ],
)
def test_a_misfit_names_the_file_and_changes_nothing(damage, message, save):
    model, weights = MPViT(ARCH), MPViT(ARCH).state_dict()
    before = copy.deepcopy(model.state_dict())
    damage(weights)
    with pytest.raises(CheckpointError, match=f"weights.pth.*{message}"):
        load_weights(model, save(weights))
    assert same_weights(model.state_dict(), before)


def test_position_weights_that_are_not_shared_are_refused(authors, save):
    key = "mhca_stages.1.mhca_blks.0.MHCA_layers.1.cpe.proj.bias"
    with pytest.raises(CheckpointError, match=key):
        load_weights(MPViT("tiny"), save({**authors, key: authors[key] + 1}))


def test_only_a_pretrained_start_may_leave_layers_new(save):
    source, model = with_head(80), with_head(3)
    with pytest.raises(CheckpointError, match=r"head.weight is \[80, 4\]"):
        load_weights(model, save(source.state_dict()))
    load_weights(model, save(source.state_dict()), pretrained=True)
    assert same_weights(model["neck"].state_dict(), source["neck"].state_dict())
    with pytest.raises(CheckpointError, match="only the backbone"):
        load_weights(model, save(source.backbone.state_dict()))


def test_a_prefix_picks_one_of_several_networks(save):
    student, teacher, model = MPViT(ARCH), MPViT(ARCH), MPViT(ARCH)
    path = save(prefixed("student.", student.state_dict()) | prefixed("teacher.", teacher.state_dict()))
    with pytest.raises(CheckpointError, match="several networks"):
        load_weights(model, path)
    load_weights(model, path, prefix="teacher")
    assert same_weights(model.state_dict(), teacher.state_dict())


def test_reads_safetensors_and_urls(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for folder in "ab":  # Two files of the same name must not share a place in the cache.
            (tmp_path / folder).mkdir()
            safetensors.torch.save_file(weights := MPViT(ARCH).state_dict(), tmp_path / folder / "model.safetensors")
            load_weights(model := MPViT(ARCH), f"{url}/{folder}/model.safetensors")
            assert same_weights(model.state_dict(), weights)
        with pytest.raises(CheckpointError, match="Could not download"):
            load_weights(model, f"{url}/absent.pth")
        server.shutdown()


def flip_a_weight(data):
    return (
        data[: len(data) // 2] + bytes(255 - byte for byte in data[len(data) // 2 :][:8]) + data[len(data) // 2 + 8 :]
    )


@pytest.mark.parametrize("damage", [lambda d: d[: len(d) // 2], lambda d: b"", lambda d: b"<html>", flip_a_weight])
def test_a_damaged_file_is_named(damage, tmp_path):
    torch.save({"weight": torch.ones(100, 100), "bias": torch.ones(100)}, path := tmp_path / "weights.pth")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(CheckpointError, match="weights.pth' is cut off, damaged"):
        load_weights(nn.Linear(100, 100), path)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("call", ["mkdir", "getattr"])
def test_a_file_cannot_run_code(call, zipped, tmp_path):
    class Payload:
        def __reduce__(self):
            return (os.mkdir, (str(tmp_path / "ran"),)) if call == "mkdir" else (getattr, (torch.Tensor, "__init__"))

    content = {"state_dict": nn.Linear(2, 2).state_dict(), "meta": Payload()}
    torch.save(content, tmp_path / "weights.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(CheckpointError, match="weights.pth"):
        load_weights(nn.Linear(2, 2), tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists()


def test_a_missing_pretrained_file_lists_the_choices():
    model = MPViT("tiny", init_cfg=dict(type="Pretrained", checkpoint="pretrained/mpvit_tiny.pth"))
    with pytest.raises(MissingFileError, match="(?s)1cmquqyjmaeeg1n.*imagenet_mpvit_t.py.*FILE.URL.*--pretrained none"):
        model.init_weights()
