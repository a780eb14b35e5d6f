"""Puts our classes in mmengine's root registries, where every toolbox finds them, without importing a toolbox."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from .integrations import det, magic, pretrain, seg

# Class name -> module. These register themselves when imported.
MODELS = {
    "MPViT": "models.mpvit",
    "CSPNet": "models.cspnet",
    "NLSN": "models.nlsn",
    "NonLocalSparseAttention": "layers.nlsa",
}
# Class name -> (registry, module). These need a toolbox, so a stand-in imports them when a config first builds one.
DEFERRED = {
    name: (registry, f"{package.__name__}.{file}")
    for package in (det, seg, magic, pretrain)
    for name, (registry, file) in package.CLASSES.items()
}
DEFERRED["LayerDecayConstructor"] = ("OPTIM_WRAPPER_CONSTRUCTORS", f"{__package__}.engine.layer_decay")
DEFERRED["ShowResultsHook"] = ("HOOKS", f"{__package__}.integrations.showing")


def install() -> None:
    """Registers once mmengine is imported, so that `mpvit --help` does not wait for PyTorch."""
    register_post_import_hook(_register, "mmengine")


def find_class(name: str) -> Any:
    return getattr(import_module(f"{__package__}.{MODELS[name]}" if name in MODELS else DEFERRED[name][1]), name)


def _register(mmengine: ModuleType) -> None:
    for module in MODELS.values():
        import_module(f"{__package__}.{module}")
    for name, (registry, _) in DEFERRED.items():
        getattr(mmengine.registry, registry).register_module(name, module=_stand_in(name))


def _stand_in(name: str) -> Callable[..., Any]:
    def build(*args: Any, **kwargs: Any) -> Any:
        return find_class(name)(*args, **kwargs)

    build.__name__ = build.__qualname__ = name
    return build
