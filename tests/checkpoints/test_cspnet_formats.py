import re

import pytest
import safetensors.torch
import timm
import torch
import torchvision
from mmpretrain.models import backbones
from PIL import Image
from torch import nn

from mpvit_plugins import CSPNet, load_weights
from mpvit_plugins.checkpoints.sources import hub_repository, is_remote, local_file
from mpvit_plugins.errors import CheckpointError, ConfigError, MissingFileError

from ..benchmarks.cspnet import randomised
from ..csp_helpers import SMALL, assert_same_maps, has_state, small, state_of


def classifier(backbone):
    head = nn.ModuleDict(dict(fc=nn.Linear(backbone.out_channels[-1], 1000)))
    return nn.ModuleDict(dict(backbone=backbone, head=head)).eval()


def logits(model, x):
    return model.head.fc(model.backbone(x)[-1].mean((2, 3)))


@pytest.mark.parametrize(
    ("arch", "fusion", "make"),
    [
        ("darknet53", "both", lambda: backbones.CSPDarkNet(53)),
        ("resnet50", "both", lambda: backbones.CSPResNet(50)),
        ("resnext50", "both", lambda: backbones.CSPResNeXt(50)),
        ("densenet121", "none", lambda: backbones.DenseNet("121")),
    ],
)
@torch.no_grad()
def test_mmpretrain(arch, fusion, make, tmp_path):
    reference, model, x = randomised(make()), CSPNet(arch, fusion, out_indices=3).eval(), torch.rand(1, 3, 64, 64)
    reference.eval()
    tensors = {f"backbone.{key}": value for key, value in reference.state_dict().items()}
    torch.save({"state_dict": {**tensors, "head.fc.bias": torch.zeros(1000)}}, tmp_path / "model.pth")
    load_weights(model, tmp_path / "model.pth")
    assert_same_maps(model(x), reference(x), 1e-4)


@pytest.mark.parametrize("arch", ["densenet121", "densenet169", "densenet201"])
@torch.no_grad()
def test_torchvision_with_its_published_files_keys(arch, tmp_path):
    reference, model = randomised(torchvision.models.get_model(arch)).eval(), classifier(CSPNet(arch, "none"))
    tensors = {key: value for key, value in reference.state_dict().items() if not key.endswith("tracked")}
    torch.save({re.sub(r"(layer\d+\.\w+)(\d)", r"\1.\2", key): value for key, value in tensors.items()}, tmp_path / "a")
    load_weights(model, tmp_path / "a")
    x = torch.rand(1, 3, 64, 64)
    assert_same_maps([logits(model, x)], [reference(x)], 1e-4)


@torch.no_grad()
def test_timm_safetensors_and_the_advice_for_another_arch(tmp_path):
    reference, path = randomised(timm.create_model("cspresnext50")).eval(), tmp_path / "model.safetensors"
    safetensors.torch.save_file(reference.state_dict(), path)
    model, x = classifier(CSPNet("resnext50")), torch.rand(1, 3, 64, 64)
    load_weights(model, path)
    assert_same_maps([logits(model, x)], [reference(x)], 1e-4)
    with pytest.raises(CheckpointError, match="arch='resnext50' with fusion='both'"):
        load_weights(small("resnet"), path)


def test_a_plain_densenet_is_no_cspdensenet():
    with pytest.raises(CheckpointError, match="arch='densenet121' with fusion='none'"):
        CSPNet("densenet121").load_state_dict(torchvision.models.densenet121().state_dict(), strict=False)


@pytest.mark.parametrize("family", SMALL)
def test_our_own_files(family, tmp_path):
    safetensors.torch.save_file(small(family).state_dict(), tmp_path / "model.safetensors")
    model = small(family, seed=1, init_cfg=dict(type="Pretrained", checkpoint=str(tmp_path / "model.safetensors")))
    model.init_weights()
    assert has_state(model, state_of(small(family)))


@pytest.mark.parametrize(
    "path",
    ["pretrained/x.pth", "pretrained/yolov4.conv.137", "runs/best", "timm/x.pth", "timm/x.safetensors", "timm/x"],
)
def test_a_missing_path_is_no_hub_name(path):
    assert not is_remote(path)
    with pytest.raises(MissingFileError, match="does not exist"):
        local_file(path)


def test_hub_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert hub_repository("timm/densenet121.ra_in1k") == "timm/densenet121.ra_in1k"
    assert hub_repository("hf-hub:someone/model") == "someone/model"
    (tmp_path / "timm").mkdir()
    (tmp_path / "timm" / "densenet121.ra_in1k").touch()
    assert not is_remote("timm/densenet121.ra_in1k")


def test_a_failed_hub_download_names_the_model():
    with pytest.raises(CheckpointError, match="Could not get 'not a name'.*model.safetensors"):
        local_file("hf-hub:not a name")  # The client refuses this before it connects.


def test_timms_weights_need_timms_activation():
    model = small(act_cfg=dict(type="Mish"), init_cfg=dict(type="Pretrained", checkpoint="timm/cspdarknet53.ra_in1k"))
    with pytest.raises(ConfigError, match="not trained with Mish"):
        model.init_weights()


@pytest.mark.slow  # Downloads the weights.
@torch.no_grad()
def test_the_real_densenet_predicts_as_in_timm(real_data):
    reference, model = (
        timm.create_model("densenet121.ra_in1k", pretrained=True).eval(),
        classifier(CSPNet("densenet121", "none")),
    )
    load_weights(model, "timm/densenet121.ra_in1k")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(reference))
    files = sorted(real_data.glob("imagenet/val/*/*.JPEG"))
    batches = torch.stack([transform(Image.open(file).convert("RGB")) for file in files]).split(4)
    actual, expected = torch.cat([logits(model, x) for x in batches]), torch.cat([reference(x) for x in batches])
    assert_same_maps([actual], [expected], 1e-4)
    assert actual.argmax(1).equal(expected.argmax(1))
    classes = timm.data.ImageNetInfo().label_names()
    correct = sum(classes[guess] == file.parent.name for guess, file in zip(actual.argmax(1), files, strict=True))
    print(f"{correct} of {len(files)} right")
    assert correct > 0.7 * len(files)
