"""Checks that a config scales its images as its foreign weights expect."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mmengine import Config

from ..checkpoints.cspnet import PUBLISHED
from ..checkpoints.darknet import is_darknet_file
from ..checkpoints.sources import hub_repository, local_file
from ..errors import ConfigError

_DARKNET = {"mean": [0, 0, 0], "std": [255, 255, 255]}
_IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}


def check_input_scaling(cfg: Config) -> None:
    """Looks at `load_from` or else at the backbone's pretrained weights, which must exist."""
    backbone = cfg.model.get("backbone") or {}
    if backbone.get("type") != "CSPNet":
        return
    inits = backbone.get("init_cfg") or []
    named = [init.get("checkpoint") for init in ([inits] if isinstance(inits, Mapping) else inits)]
    key = "model.data_preprocessor" if "data_preprocessor" in cfg.model else "data_preprocessor"
    preprocessor = cfg.model.get("data_preprocessor", cfg.get("data_preprocessor")) or {}
    if preprocessor.get("mean") is None:  # The pipeline does the scaling, in a way of its own.
        return
    for source in filter(None, [cfg.load_from] if cfg.get("load_from") else named):
        needed = _scaling_of(str(source))
        if needed and not _scales_like(preprocessor, needed):
            raise ConfigError(
                f"'{source}' was trained on images that were scaled differently. In {key}, set "
                f"mean={needed['mean']} and std={needed['std']}, with the conversion to RGB on."
            )


def _scaling_of(source: str) -> Mapping[str, Any] | None:
    if hub_repository(source) in PUBLISHED.values():
        return _IMAGENET
    return _DARKNET if is_darknet_file(local_file(source)) else None


def _scales_like(preprocessor: Mapping[str, Any], needed: Mapping[str, Any]) -> bool:
    is_rgb = preprocessor.get("bgr_to_rgb", preprocessor.get("to_rgb", False))
    return is_rgb and all(np.allclose(preprocessor.get(key, 1), value, atol=0.1) for key, value in needed.items())
