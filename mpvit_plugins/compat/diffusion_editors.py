"""Three of mmagic's diffusion modules fail on new diffusers and mediapipe, and take all its models with them."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from ..errors import MissingPackageError
from . import active

FRAGILE = (
    "mmagic.models.editors.animatediff",
    "mmagic.models.editors.vico",
    "mmagic.apis.inferencers.controlnet_animation_inferencer",
)


def let_them_be_absent(_: object) -> bool:
    sys.meta_path.insert(0, _Finder())
    return False  # It becomes active when one of them fails.


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in FRAGILE else None
        if spec and spec.origin:
            spec.loader = _TolerantLoader(name, spec.origin)
        return spec


class _TolerantLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        import_module("mmagic.models.archs")  # All models need it, and a second try would hide why it failed.
        try:
            super().exec_module(module)
        except Exception as error:  # The libraries that they import fail in many ways.
            vars(module)["__getattr__"] = _stand_ins(f"{type(error).__name__}: {error}")
            active.add("diffusion_editors:let_them_be_absent")


def _stand_ins(cause: str) -> Any:
    def stand_in(name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)

        def refuse(*args: Any, **kwargs: Any) -> None:
            raise MissingPackageError(f"mmagic's {name} needs older versions of its diffusion libraries ({cause}).")

        return type(name, (), {"__init__": refuse})

    return stand_in
