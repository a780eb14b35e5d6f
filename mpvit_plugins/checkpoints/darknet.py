"""Darknet's `.weights` and `.conv.N` files: a short header, then float32 values without names or shapes."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import CheckpointError
from .formats import ForeignFormat, Tensors

_VALUES = "darknet_values"
_VERSION = struct.Struct("<3i")
_NORM_ORDER = ("bias", "weight", "running_mean", "running_var")
# Only its length tells the authors' ImageNet file, which ends with a classifier, from one that goes on with a neck.
_IMAGENET_VALUES, _CLASSES, _FEATURES = 27_677_512, 1000, 1024


def is_darknet_file(path: Path) -> bool:
    """Whether it starts with a version number. Read as one, the start of any other checkpoint is huge."""
    with path.open("rb") as file:
        start = file.read(_VERSION.size)
    return len(start) == _VERSION.size and all(0 <= number < 1000 for number in _VERSION.unpack(start))


def read_darknet(path: Path) -> Tensors:
    content = np.fromfile(path, np.uint8)
    major, minor, _ = _VERSION.unpack(content[: _VERSION.size].tobytes())
    header = _VERSION.size + (8 if 10 * major + minor >= 2 else 4)  # Then a count of the images seen.
    if len(content) <= header or len(content) % 4:
        raise EOFError("The file ends in its header or within a value.")
    values = torch.from_numpy(content[header:].view("<f4").astype(np.float32, copy=False))
    if len(values) != _IMAGENET_VALUES:
        return {_VALUES: values}
    bias, weight = values[-_CLASSES * (_FEATURES + 1) :].split([_CLASSES, _CLASSES * _FEATURES])
    return {_VALUES: values, "classifier.bias": bias, "classifier.weight": weight.view(_CLASSES, _FEATURES)}


def _translate(tensors: Tensors, network: Any) -> Tensors:
    if network.arch.family != "darknet":
        raise CheckpointError("It is a Darknet file, and those load only into arch='darknet53'.")
    shapes = _layout(network)
    sizes = [shape.numel() for shape in shapes.values()]
    values = tensors[_VALUES]
    if len(values) < sum(sizes):
        raise CheckpointError(
            f"It is cut off, or holds another network: it has {len(values):,} values, and this one needs "
            f"{sum(sizes):,}. Get the file again, or check arch and fusion."
        )
    pieces = values[: sum(sizes)].split(sizes)
    named = {key: piece.view(shape) for (key, shape), piece in zip(shapes.items(), pieces, strict=True)}
    _check_values(named)
    _check_activation(network.stem.entry.act)
    for name, stage in network.named_modules():
        if getattr(stage, "skip", None) is not None:
            _put_skip_first(named, name)
    return named


def _layout(network: nn.Module) -> dict[str, torch.Size]:
    """Our keys and their shapes, in the file's order."""
    shapes: dict[str, torch.Size] = {}
    for name, conv in network.named_modules():
        if isinstance(conv, nn.Conv2d):
            shapes |= {f"{name.removesuffix('conv')}norm.{leaf}": conv.weight.shape[:1] for leaf in _NORM_ORDER}
            shapes[f"{name}.weight"] = conv.weight.shape
    return shapes


def _check_values(named: Tensors) -> None:
    for key, tensor in named.items():
        low, high = tensor.aminmax()
        if key.endswith("running_var") and (low < 0 or high == 0):
            raise CheckpointError(
                f"It holds another network: the values where {key} should be are no variances. Check arch and fusion."
            )
        if not (low.isfinite() and high.isfinite()):
            raise CheckpointError(f"It is damaged: the values of {key} are not finite. Get the file again.")


def _check_activation(act: nn.Module) -> None:
    if isinstance(act, nn.LeakyReLU) and act.negative_slope != 0.1:
        raise CheckpointError(
            f"Darknet has no LeakyReLU of slope {act.negative_slope}. Set act_cfg to the activation of the file's "
            ".cfg: dict(type='Mish') for YOLOv4 and csdarknet53-omega, dict(type='LeakyReLU', negative_slope=0.1) "
            "for 'leaky'. Darknet's input is RGB in [0, 1]."
        )


def _put_skip_first(named: Tensors, stage: str) -> None:
    """Darknet concatenates [blocks, skip], and we the reverse."""
    key = f"{stage}.outer.conv.weight"
    if key not in named:
        raise CheckpointError("Darknet's CSP stages end with a transition, which fusion='last' lacks.")
    named[key] = named[key].roll(len(named[f"{stage}.skip.conv.weight"]), 1)


FORMAT = ForeignFormat("Darknet's", _VALUES, _translate, ("classifier",))
