"""MPViT, CSPNet and NLSN for OpenMMLab. Importing this package registers them with mmengine."""

from importlib import import_module
from pathlib import Path
from typing import Any

from . import compat, registry
from .errors import MissingFileError

__version__ = "0.1.0"

__all__ = [*registry.MODELS, "config_path", "load_weights"]


def config_path(name: str) -> str:
    """The absolute path of a shipped config, such as 'mpvit/maskrcnn_mpvit_s.py', for use in `_base_`."""
    folder = (Path(__file__).parent / ".mim" / "configs").resolve()
    if not (folder / name).is_file():
        raise MissingFileError(f"There is no config named '{name}' in {folder}.")
    return str(folder / name)


def __getattr__(name: str) -> Any:
    if name == "load_weights":
        return import_module(f"{__name__}.checkpoints.loader").load_weights
    if name in registry.MODELS or name in registry.DEFERRED:
        return registry.find_class(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


compat.install()
registry.install()
