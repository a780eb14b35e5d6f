"""Prepares a config for a trained checkpoint."""

from typing import Any

from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope
from torch import nn

from ..checkpoints.files import read_checkpoint
from ..integrations.toolbox import Toolbox


def adopt_checkpoint(toolbox: Toolbox, source: str) -> None:
    """The checkpoint takes the place of pretrained weights, and brings its class names."""
    toolbox.cfg.update(load_from=source, resume=False)
    toolbox.set_pretrained(None)
    meta = read_checkpoint(source).get("meta")
    dataset_meta = (meta.get("dataset_meta") if isinstance(meta, dict) else None) or {}
    if dataset_meta.get("classes"):
        toolbox.adopt_classes(list(dataset_meta["classes"]))


def build_model(toolbox: Toolbox) -> nn.Module:
    """The config's model, outside a Runner, in evaluation mode and without weights."""
    init_default_scope(toolbox.cfg.get("default_scope") or "mmengine")
    model: dict[str, Any] = dict(toolbox.cfg.model)
    if toolbox.cfg.get("data_preprocessor"):
        model.setdefault("data_preprocessor", toolbox.cfg.data_preprocessor)
    return revert_sync_batchnorm(MODELS.build(model)).eval()
