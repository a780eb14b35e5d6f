import pytest
import torch
import yaml

from mpvit_plugins.checkpoints.cspnet import PUBLISHED
from mpvit_plugins.engine.config import load_config
from mpvit_plugins.engine.input_scaling import check_input_scaling
from mpvit_plugins.engine.preflight import check_network

from ..helpers import ROOT

FOLDER = ROOT / "configs" / "cspnet"
MODELS = yaml.safe_load((FOLDER / "metafile.yml").read_text())["Models"]


def test_the_metafile_and_the_readme_list_every_config():
    files = {*FOLDER.glob("*_csp*.py")}
    assert {ROOT / model["Config"] for model in MODELS} == files and len(files) == 12
    assert all(f"({file.name})" in (FOLDER / "README.md").read_text() for file in files)


@pytest.mark.parametrize("name", [model["Name"] for model in MODELS])
def test_the_config_fits_its_backbone_and_its_weights(name):
    cfg = load_config(str(FOLDER / f"{name}.py"))
    backbone = cfg.model.backbone
    assert name.endswith(f"_csp{backbone.arch}")
    if not name.startswith("imagenet"):
        assert backbone.init_cfg.checkpoint == PUBLISHED.get((backbone.arch, "both"), "pretrained/cspdensenet121.pth")
        is_dense = backbone.arch == "densenet121"
        assert backbone.act_cfg == (dict(type="ReLU") if is_dense else dict(type="LeakyReLU", negative_slope=0.01))
        if not is_dense:
            check_input_scaling(cfg)
    backbone.init_cfg = None
    with torch.device("meta"):
        check_network(cfg.model, "backbone")
