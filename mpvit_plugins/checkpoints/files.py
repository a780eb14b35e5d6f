"""Reads a checkpoint file of any kind, without running code from it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from ..errors import CheckpointError
from .darknet import is_darknet_file, read_darknet
from .formats import Tensors
from .sources import local_file
from .unpickle import load_weights_only

Source = str | os.PathLike[str]


def read_checkpoint(source: Source) -> dict[str, Any]:
    """The file's entries, with its weights under 'state_dict' wherever they were stored."""
    path = local_file(os.fspath(source))
    try:
        content = _read(path)
    except PermissionError as error:
        raise CheckpointError(f"'{source}' cannot be read: {error.strerror}.") from error
    except Exception as error:  # Damaged bytes surface as almost any exception.
        if name := re.search(r"GLOBAL (\S+)", str(error)):
            raise CheckpointError(
                f"'{source}' holds a pickled {name[1]}, and loading it could run code. "
                "Save only its state dict, in the program that wrote it."
            ) from error
        raise CheckpointError(f"'{source}' is cut off, damaged or not a checkpoint. Get the file again.") from error
    tensors = weights_in(content) if isinstance(content, Mapping) else {}
    if not tensors:
        raise CheckpointError(f"'{source}' holds no weights, neither bare nor under 'state_dict' or 'model'.")
    return {**{key: value for key, value in content.items() if not isinstance(value, Tensor)}, "state_dict": tensors}


def _read(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    return read_darknet(path) if is_darknet_file(path) else load_weights_only(path)


def dataset_meta(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """The class names and label convention that a checkpoint was trained with, where it says so."""
    meta = checkpoint.get("meta")
    stored = (meta.get("dataset_meta") if isinstance(meta, Mapping) else None) or {}
    return {key: stored[key] for key in ("classes", "reduce_zero_label") if key in stored}


def weights_in(content: Mapping[str, Any]) -> Tensors:
    """The tensors, out of their container, and without the prefixes that DDP and `torch.compile` add."""
    content = next((content[key] for key in ("state_dict", "model") if isinstance(content.get(key), Mapping)), content)
    return {
        re.sub(r"^module\.|_orig_mod\.", "", str(key)): value
        for key, value in content.items()
        if isinstance(value, Tensor)
    }
