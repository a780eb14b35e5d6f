import pytest
import torch
import yaml
from mmengine import Config
from mmengine.registry import MODELS

from ..helpers import ROOT

pytest.importorskip("mmagic")

FOLDER = ROOT / "configs/nlsn"
LISTED = {model["Name"]: model for model in yaml.safe_load((FOLDER / "metafile.yml").read_text())["Models"]}


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.py")))
def test_the_metafile_and_the_readme_describe_each_config(name):
    generator = Config.fromfile(ROOT / LISTED[name]["Config"]).model.generator
    with torch.device("meta"):
        model = MODELS.build({key: value for key, value in generator.items() if key != "_scope_"})
    count = sum(parameter.numel() for parameter in model.parameters())
    assert count == LISTED[name]["Metadata"]["Parameters"]
    row = next(line for line in (FOLDER / "README.md").read_text("utf-8").splitlines() if f"({name}.py)" in line)
    figures = [f"{count:,}", *(f"{result['Metrics']['PSNR']:.2f}" for result in LISTED[name].get("Results", ()))]
    assert " | ".join(figures) in row


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_configs_hold_the_papers_recipe(scale):
    cfg = Config.fromfile(FOLDER / f"nlsn_x{scale}.py")
    loaders = [cfg.train_dataloader, cfg.val_dataloader, *cfg.test_dataloader]
    assert {loader.dataset.scale for loader in loaders} == {cfg.model.generator.upscale_factor} == {scale}
    assert 8 * cfg.train_dataloader.batch_size == cfg.auto_scale_lr.base_batch_size == 16
    assert (cfg.train_dataloader.dataset.patch_size, cfg.optim_wrapper.optimizer.lr) == (48, 1e-4)
    assert [*cfg.param_scheduler.milestones, cfg.train_cfg.max_iters] == list(range(200_000, 1_000_001, 200_000))
    assert (cfg.param_scheduler.gamma, cfg.model.pixel_loss.type) == (0.5, "L1Loss")
    assert ("init_cfg" in cfg.model.generator) == (scale > 2)
