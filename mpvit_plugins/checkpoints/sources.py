"""Turns a checkpoint's name, path or URL into a local file."""

import hashlib
import os
from pathlib import Path
from urllib.parse import urlparse

import torch.hub
from filelock import FileLock
from mmengine import fileio
from mmengine.runner import checkpoint as zoo

from ..errors import CheckpointError, MissingFileError

_ZOOS = {
    "torchvision": zoo.get_torchvision_models,
    "modelzoo": zoo.get_torchvision_models,
    "open-mmlab": zoo.get_external_models,
    "openmmlab": zoo.get_external_models,
    "mmcls": zoo.get_mmcls_models,
}


def is_remote(source: str) -> bool:
    return "://" in source


def local_file(source: str) -> Path:
    """Remote files are downloaded once, into PyTorch's hub folder."""
    if is_remote(source):
        return _download(_zoo_url(source))
    path = Path(source).expanduser()
    if not path.is_file():
        raise MissingFileError(f"The checkpoint '{source}' {'is a folder' if path.is_dir() else 'does not exist'}.")
    return path


def _zoo_url(source: str) -> str:
    scheme, _, name = source.partition("://")
    if scheme not in _ZOOS:
        return source
    urls = _ZOOS[scheme]()
    if name not in urls:
        raise CheckpointError(f"'{source}': mmengine lists no model named '{name}' under {scheme}://.")
    return urls[name]


def _download(url: str) -> Path:
    name = Path(urlparse(url).path).name
    if not torch.hub.HASH_REGEX.search(name):  # Two sites may both serve a "model.pth".
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:12]}_{name}"
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    if path.is_file():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):  # One rank downloads while the others wait.
        if not path.is_file():
            try:
                Path(f"{path}.part").write_bytes(fileio.get(url))
            except Exception as error:  # Each storage backend has its own errors.
                raise CheckpointError(f"Could not download '{url}': {error}") from error
            os.replace(f"{path}.part", path)
    return path
