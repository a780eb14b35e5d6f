"""Mixed precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS

from ..errors import ConfigError


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """`AmpOptimWrapper` refuses the CPU, where bf16 works and needs no loss scale."""

    def __init__(self, loss_scale: object = None, dtype: object = None, **options: Any) -> None:
        super().__init__(**options)

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


def enable_amp(optim_wrapper: dict[str, Any]) -> None:
    if optim_wrapper.get("type", "OptimWrapper") not in ("OptimWrapper", "AmpOptimWrapper"):
        raise ConfigError(f"--amp needs optim_wrapper.type to be OptimWrapper, but it is {optim_wrapper['type']}.")
    optim_wrapper["type"] = "AmpOptimWrapper"
