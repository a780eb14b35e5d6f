"""Upstream computes box coordinates in the features' dtype. Above 256, bf16 cannot hold even whole pixels."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch


def widen_nms(module: Any) -> None:
    module.batched_nms = _in_float32(module.batched_nms)  # It offsets each class by thousands of pixels.


def widen_box_decoding(module: Any) -> None:
    module.BaseDenseHead.predict_by_feat = _in_float32(module.BaseDenseHead.predict_by_feat)  # It makes the anchors.


def widen_roi_extraction(module: Any) -> None:
    for extractor in (module.SingleRoIExtractor, module.GenericRoIExtractor):
        extractor.forward = _in_float32(extractor.forward)


def _in_float32(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def widened(*args: Any, **kwargs: Any) -> Any:
        return function(*_widen(args), **{key: _widen(value) for key, value in kwargs.items()})

    return widened


def _widen(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_widen(item) for item in value)
    if isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16):
        return value.float()
    return value
