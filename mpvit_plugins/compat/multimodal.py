"""mmpretrain's language models crash on import with transformers 5, and take mmdet and mmseg with them."""

from importlib.metadata import version
from typing import Any


def disable_if_broken(dependency: Any) -> bool:
    if not dependency.WITH_MULTIMODAL or int(version("transformers").split(".")[0]) < 5:
        return False
    dependency.WITH_MULTIMODAL = False
    return True
