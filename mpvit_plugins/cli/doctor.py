import platform
import shutil
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version

from .. import __version__, compat
from ..errors import UserError

_TOOLBOXES = {"mmdet": "mmdet", "mmseg": "mmsegmentation", "mmagic": "mmagic", "mmpretrain": "mmpretrain"}


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    import torch

    from ..integrations.toolbox import EXTRAS

    print(f"mpvit_plugins {__version__}, Python {platform.python_version()}")
    for package in ("torch", "torchvision", "numpy", "mmengine", "mmcv", "mmcv-lite", "onnxruntime"):
        print(f"  {package:<12} {_version(package) or 'not installed'}")
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    print(f"Devices: {', '.join(gpus) or f'no GPU; training would use {torch.get_num_threads()} CPU threads'}")
    faults = list(_stack_faults(bool(gpus)))
    print("Toolboxes:")
    for scope, package in _TOOLBOXES.items():
        install = f"in the checkout, run pip install '.[{EXTRAS[scope]}]'"
        if not _version(package):
            print(f"  {scope:<12} not installed; to use it, {install}")
        elif error := _import_error(f"{scope}.models"):
            print(f"  {scope:<12} {_version(package)}, broken")
            faults.append(f"{scope} does not import ({error}). With mmcv-lite, {install}.")
        else:
            print(f"  {scope:<12} {_version(package)}, works")
    print("Active bridges:", *sorted(compat.active) or ["none"], sep="\n  ")
    if faults:
        raise UserError("\n  - ".join(["This environment has faults:", *faults]))


def _stack_faults(has_gpu: bool) -> Iterator[str]:
    import torch

    if _version("mmcv") and _version("mmcv-lite"):
        yield "mmcv and mmcv-lite overwrite each other. Uninstall both, and install one of them at 2.1.0."
    elif (_version("mmcv") or _version("mmcv-lite") or "2.1").split(".")[:2] not in (["2", "0"], ["2", "1"]):
        yield "The toolboxes accept only mmcv 2.0 and 2.1. Install mmcv-lite==2.1.0, or the compiled mmcv 2.1.0."
    if error := _import_error("torchvision.ops"):
        yield f"torchvision does not match this PyTorch ({error}). Install both in one pip command."
    if not has_gpu and shutil.which("nvidia-smi"):
        build = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "is a CPU build"
        print(f"  nvidia-smi is installed, but PyTorch, which {build}, sees no GPU. On a GPU node, check the driver.")


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _import_error(module: str) -> str | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import_module(module)
    except Exception as error:  # A broken package can raise anything.
        return f"{type(error).__name__}: {str(error).strip()[:200]}"
    return None
