"""Builds mmcv's small layers from their configs."""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import MissingPackageError
from ..ops.gradient_layout import with_gradient_in_its_layout

# GELU needs it in PyTorch 2.1 and not in 2.16. The versions between are unchecked.
_NEED_THEIR_LAYOUT = (nn.InstanceNorm2d, nn.GELU) if torch.__version__ < "2.16" else (nn.InstanceNorm2d,)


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
    return guarded(norm)


def guarded(model: nn.Module) -> nn.Module:
    """Makes it safe to send its layers channels-last gradients."""
    for module in model.modules():
        if isinstance(module, _NEED_THEIR_LAYOUT):
            module.register_forward_hook(_guard)
    return model


def _guard(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return with_gradient_in_its_layout(output)
