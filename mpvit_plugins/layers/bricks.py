"""Builds mmcv's small layers from their configs."""

from importlib import import_module
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from ..errors import MissingPackageError
from ..ops.gradient_layout import with_gradient_in_its_layout


def mmcv_bricks() -> ModuleType:
    try:
        return import_module("mmcv.cnn.bricks")  # Not at import: the base install has no mmcv.
    except ModuleNotFoundError as error:
        raise MissingPackageError(f"{error}. Install this package with an extra, such as [det] or [all].") from error


def without_scope(cfg: dict[str, Any]) -> dict[str, Any]:
    """`mmdet::` inheritance stamps `_scope_` into dicts, and mmcv would pass it to the layer."""
    return {key: value for key, value in cfg.items() if key != "_scope_"}


def build_norm(norm_cfg: dict[str, Any], channels: int) -> nn.Module:
    norm = mmcv_bricks().build_norm_layer(without_scope(norm_cfg), channels)[1]
    guard_instance_norms(norm)
    return norm


def guard_instance_norms(model: nn.Module) -> None:
    """Makes it safe to send them channels-last gradients."""
    for module in model.modules():
        if isinstance(module, nn.InstanceNorm2d):
            module.register_forward_hook(_guard)


def _guard(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return with_gradient_in_its_layout(output)
