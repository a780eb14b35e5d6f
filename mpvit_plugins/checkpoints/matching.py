"""Finds our networks among a file's tensors, renames them, and checks that they fit."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

from ..errors import CheckpointError
from .formats import ForeignFormat, Tensors

_CLASSIFIER = "head.fc"  # mmpretrain's name for it.


class Found(NamedTuple):
    network: Tensors  # Under our keys, without a prefix.
    rest: Tensors  # Everything else in the file.


def networks_in(model: nn.Module) -> dict[str, Any]:
    """Key prefix -> each of our networks in `model`, which may be one itself."""
    modules = model.named_modules()
    return {name and f"{name}.": module for name, module in modules if hasattr(type(module), "foreign_formats")}


def find_network(network: Any, tensors: Tensors, place: str = "") -> Found | None:
    """The network's tensors in any format that it knows, under any prefix, preferring the prefix `place`."""
    own = ForeignFormat("our", network.marker, lambda tensors, _: tensors)
    for form in (own, *network.foreign_formats):
        prefixes = [key.removesuffix(form.marker) for key in tensors if f".{key}".endswith(f".{form.marker}")]
        if len(prefixes) > 1 and place not in prefixes:
            raise CheckpointError(f"It holds several networks, under {listed(prefixes)}: choose one with `prefix`.")
        if prefixes:
            return _split(network, tensors, form, place if place in prefixes else prefixes[0])
    return None


def _split(network: Any, tensors: Tensors, form: ForeignFormat, prefix: str) -> Found:
    inside, rest = {}, {}
    for key, tensor in tensors.items():
        layer, _, leaf = key.removeprefix(prefix).rpartition(".")
        if not key.startswith(prefix):
            rest[key] = tensor
        elif layer in form.classifiers:
            rest[f"{_CLASSIFIER}.{leaf}"] = tensor
        else:
            inside[key.removeprefix(prefix)] = tensor
    return Found(form.translate(inside, network), rest)


def check_network(network: Any, tensors: Tensors, renewable: Collection[str] = ()) -> None:
    """Raises unless `tensors` fill the network exactly, apart from the keys in `renewable`."""
    if problem := differences(network.state_dict(), tensors, renewable):
        advice = network.describe_file(tensors)
        raise CheckpointError(f"It does not fit this {type(network).__name__}: {problem}. {advice}".strip())


def differences(wanted: Mapping[str, Tensor], given: Mapping[str, Tensor], ignored: Collection[str] = ()) -> str:
    """What stands between two state dicts, in words; empty if nothing does."""
    # Old files and frozen BatchNorm have no step counter, and nothing reads it at a fixed momentum.
    keys = [key for key in {**wanted, **given} if key not in ignored and not key.endswith("num_batches_tracked")]
    kinds = {
        "of another shape": [
            f"{key} is {list(given[key].shape)}, not {list(wanted[key].shape)}"
            for key in keys
            if key in wanted and key in given and wanted[key].shape != given[key].shape
        ],
        "missing": [key for key in keys if key not in given],
        "left over": [key for key in keys if key not in wanted],
    }
    return "; ".join(f"{len(items)} tensors {kind} ({listed(items, 1)})" for kind, items in kinds.items() if items)


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (", …" if len(names) > most else "")


def with_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + key: tensor for key, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
