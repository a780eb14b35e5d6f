"""`torch.load` defaults to `weights_only` since 2.6, and refuses the log history in mmengine's checkpoints."""

from argparse import Namespace
from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch

HAS_SAFE_GLOBALS = torch.__version__ >= "2.6"  # A TorchVersion compares as a version.


def training_state_globals() -> dict[str, Any]:
    """The names, beyond tensors and containers, that training checkpoints pickle, and what to serve for each."""
    from mmengine.logging import HistoryBuffer

    def history_statistic(owner: object, name: str) -> Callable[..., Any]:
        if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
            raise UnpicklingError(f"a checkpoint may not look up the attribute '{name}'")
        return getattr(HistoryBuffer, name)

    dtypes = [type(np.dtype(name)) for name in ("float32", "float64", "int64", "int32", "uint8", "bool")]
    classes = [HistoryBuffer, Namespace, np.ndarray, np.dtype, *dtypes]
    names: dict[str, Any] = {f"{cls.__module__}.{cls.__name__}": cls for cls in classes}
    for core in ("numpy.core", "numpy._core"):
        names[f"{core}.multiarray._reconstruct"] = np.empty(0).__reduce__()[0]
        names[f"{core}.multiarray.scalar"] = np.float64().__reduce__()[0]
    return {**names, "builtins.getattr": history_statistic}


def allow_training_state(_: object) -> bool:
    if HAS_SAFE_GLOBALS:
        torch.serialization.add_safe_globals([(value, name) for name, value in training_state_globals().items()])
    return HAS_SAFE_GLOBALS
