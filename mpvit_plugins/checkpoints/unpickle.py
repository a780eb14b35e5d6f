"""`torch.load` that builds only tensors, containers and log history, whatever the file asks for."""

import codecs
import pickle
import zipfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch._weights_only_unpickler import _get_allowed_globals

from ..compat.safe_globals import HAS_SAFE_GLOBALS, training_state_globals


def load_weights_only(path: Path) -> Any:
    if zipfile.is_zipfile(path):  # PyTorch writes checksums, but reads damaged tensors without a word.
        with zipfile.ZipFile(path) as archive:
            if any(entry.CRC for entry in archive.infolist()) and (damaged := archive.testzip()):
                raise zipfile.BadZipFile(damaged)
    if HAS_SAFE_GLOBALS:
        return torch.load(path, map_location="cpu", weights_only=True)
    return torch.load(path, map_location="cpu", pickle_module=_ALLOW_LISTED)


class _AllowListedUnpickler(pickle.Unpickler):
    """Before 2.6, `weights_only` cannot be told about the log history. This applies its list of names, plus ours."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {**_get_allowed_globals(), **training_state_globals(), **_PLAIN_DATA}
        full_name = f"{module.replace('__builtin__', 'builtins')}.{name}"
        if full_name not in allowed:
            raise pickle.UnpicklingError(f"Unsupported global: GLOBAL {full_name} is not an allowed global")
        return allowed[full_name]


_PLAIN_DATA = {
    "_codecs.encode": codecs.encode,
    "builtins.set": set,
    "builtins.bytes": bytes,
    "collections.Counter": Counter,
}
_ALLOW_LISTED = SimpleNamespace(
    __name__="pickle",
    Unpickler=_AllowListedUnpickler,
    load=lambda file, **options: _AllowListedUnpickler(file, **options).load(),
)
