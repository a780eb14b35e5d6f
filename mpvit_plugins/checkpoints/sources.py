"""Turns a checkpoint's name, path or URL into a local file."""

import hashlib
import os
import re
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
# timm's names are "timm/model.tag". Any other repository needs the prefix, so that no mistyped path goes online.
_TIMM_NAME = re.compile(r"timm/\w+\.(?!(?:bin|ckpt|npz|pkl|pt|pth|safetensors|tar|weights)$)\w+")
_HUB_PREFIX = "hf-hub:"


def is_remote(source: str) -> bool:
    return "://" in source or hub_repository(source) is not None


def hub_repository(source: str) -> str | None:
    """The Hugging Face repository that `source` names, if it names one."""
    if source.startswith(_HUB_PREFIX):
        return source.removeprefix(_HUB_PREFIX)
    return source if _TIMM_NAME.fullmatch(source) and not os.path.exists(source) else None


def local_file(source: str) -> Path:
    """Remote files are downloaded once, into PyTorch's or Hugging Face's cache."""
    if (repository := hub_repository(source)) is not None:
        return _from_hub(repository)
    if is_remote(source):
        return _download(_zoo_url(source))
    path = Path(source).expanduser()
    if not path.is_file():
        raise MissingFileError(f"The checkpoint '{source}' {'is a folder' if path.is_dir() else 'does not exist'}.")
    return path


def _from_hub(repository: str) -> Path:
    from huggingface_hub import hf_hub_download  # Slow to import.

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # Its errors, and its HTTP client's, differ between releases.
        raise CheckpointError(
            f"Could not get '{repository}' from the Hugging Face Hub ({type(error).__name__}). Check the name and the "
            "connection, or download its model.safetensors elsewhere and give that file's path."
        ) from error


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
