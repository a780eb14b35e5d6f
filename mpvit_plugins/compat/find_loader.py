"""mmengine and mmcv call `pkgutil.find_loader`, which Python 3.14 removed."""

import pkgutil
from importlib.abc import Loader
from importlib.util import find_spec


def restore(_: object) -> bool:
    if hasattr(pkgutil, "find_loader"):
        return False
    vars(pkgutil)["find_loader"] = _find_loader
    return True


def _find_loader(name: str) -> Loader | None:
    try:
        spec = find_spec(name)
    except (AttributeError, ValueError) as error:  # Callers expect ImportError.
        raise ImportError(f"Cannot find a loader for {name!r}: {error}") from error
    return spec.loader if spec else None
