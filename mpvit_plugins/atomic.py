"""Writes a file so that a crash or a full disk leaves the old one, or none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import UserError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path beside `path`. If the block succeeds, that file takes the place of `path`."""
    path = Path(path)
    part = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield part
        with part.open("rb") as file:
            os.fsync(file.fileno())
        os.replace(part, path)
    except OSError as error:
        if isinstance(error, UserError):
            raise
        raise UserError(f"Could not write '{path}': {error.strerror or error}. Earlier files are intact.") from error
    finally:
        if os.path.lexists(part):
            part.unlink()
