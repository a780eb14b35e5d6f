"""Loader workers started by `spawn` or `forkserver` never run `custom_imports`, so they would lack the bridges."""

from functools import wraps
from typing import Any


def import_us_first(spawn: Any) -> None:
    prepare = spawn.get_preparation_data

    @wraps(prepare)
    def get_preparation_data(name: str) -> dict[str, Any]:
        # A child unpickles this before it restores sys.path or imports anything of the user's.
        return {**prepare(name), "mpvit_plugins": _Import()}

    spawn.get_preparation_data = get_preparation_data


class _Import:
    """Unpickles as `import mpvit_plugins`, with the parent's module search path."""

    def __reduce__(self) -> tuple[Any, ...]:
        import sys

        return exec, ("import sys; sys.path[:] = path; import mpvit_plugins", {"path": list(sys.path)})
