"""A training or a test from start to end: checks, then the Runner."""

from typing import Any

from mmengine.dist import get_world_size

from ..checkpoints.sources import local_file
from ..errors import ConfigError
from ..integrations.toolbox import Toolbox
from . import ranks
from .input_scaling import check_input_scaling
from .preflight import batch_size_notice, check_network
from .resume import checkpoint_folder, owning, resume_point
from .runner import Runner


def train(toolbox: Toolbox, resume: str | None, stop_at: int | None) -> None:
    cfg = toolbox.cfg
    toolbox.prepare(("train", "val") if cfg.get("val_dataloader") else ("train",))
    folder = checkpoint_folder(cfg)
    with owning(cfg.work_dir if "://" in folder else folder):
        point = ranks.from_main(lambda: resume_point(cfg, resume))
        cfg.resume = False
        if point:
            cfg.load_from = None
            trained_on = list((point.checkpoint["meta"].get("dataset_meta") or {}).get("classes") or [])
            if trained_on and toolbox.classes() not in ([], trained_on):
                raise ConfigError(
                    f"'{point.path}' was trained on other classes, or in another order: {trained_on[:5]}. "
                    "Resume with the same data, or start from its weights with load_from in a new --work-dir."
                )
            # The samplers are seeded before the Runner reads the checkpoint.
            cfg.randomness = {**cfg.get("randomness", {}), "seed": point.checkpoint["meta"].get("seed")}
        elif cfg.get("load_from"):
            local_file(cfg.load_from)
        if point or cfg.get("load_from"):
            toolbox.set_pretrained(None)
        check_network(cfg.model, toolbox.network_key)
        check_input_scaling(cfg)
        runner = Runner.from_cfg(cfg)
        runner.resume_point, runner.stop_at = point, stop_at or runner.stop_at
        del point  # The Runner frees the checkpoint once it has loaded it.
        if notice := batch_size_notice(cfg, get_world_size()):
            runner.logger.warning(notice)
        runner.train()


def test(toolbox: Toolbox, tta: bool = False) -> dict[str, Any]:
    cfg = toolbox.cfg
    if not cfg.get("test_dataloader"):
        raise ConfigError("The config has no test_dataloader, so it cannot be tested.")
    toolbox.prepare(("test",))
    check_network(cfg.model, toolbox.network_key)
    if tta:
        toolbox.enable_tta()
    return Runner.from_cfg(cfg).test()
