"""Checks of a config that take a moment, before a run takes minutes to start."""

from collections.abc import Iterator
from typing import Any

from mmengine import Config
from mmengine.registry import MODELS

from ..errors import ConfigError
from ..registry import MODELS as OUR_MODELS


def check_network(model: dict[str, Any], key: str) -> None:
    """Builds our network in the config and loads its pretrained weights, to raise now what would be raised later."""
    if (model.get(key) or {}).get("type") not in OUR_MODELS:
        return
    network = MODELS.build({name: value for name, value in model[key].items() if name != "_scope_"})
    for name, given, right in _inputs(model, network.out_channels) if key == "backbone" else ():
        if given != right:
            raise ConfigError(
                f"model.{name}.in_channels is {given}, but the {type(network).__name__} backbone gives {right}. "
                f"Set in_channels={right}."
            )
    network.init_weights()


def batch_size_notice(cfg: Config, processes: int) -> str | None:
    scaling = cfg.get("auto_scale_lr") or {}
    steps = cfg.optim_wrapper.get("accumulative_counts", 1)
    total, recipe = cfg.train_dataloader.get("batch_size", 1) * processes * steps, scaling.get("base_batch_size")
    if recipe in (None, total) or scaling.get("enable"):
        return None
    return (
        f"The total batch is {total}, but the recipe's is {recipe}, so the results will differ from the recipe's. "
        "To match it, change the number of GPUs, or set train_dataloader.batch_size or "
        "optim_wrapper.accumulative_counts with --cfg-options. --auto-scale-lr scales the learning rate instead."
    )


def _inputs(model: dict[str, Any], channels: list[int]) -> Iterator[tuple[str, Any, Any]]:
    """(name, in_channels, what it should be) for each part that reads the backbone's maps."""
    neck = next(_parts(model, "neck"), None)
    if neck and "in_channels" in neck:
        given, first = neck["in_channels"], neck.get("start_level", 0)
        if isinstance(given, int):
            yield "neck", given, channels[-1]
        elif len(given) != len(channels) or list(given[first:]) != channels[first:]:
            yield "neck", list(given), channels
    elif neck is None or neck.get("type") == "GlobalAveragePooling":
        for name in ("decode_head", "auxiliary_head", "head"):
            for head in _parts(model, name):
                index, given = head.get("in_index", -1), head.get("in_channels")
                if not all(-len(channels) <= i < len(channels) for i in ([index] if isinstance(index, int) else index)):
                    raise ConfigError(f"model.{name}.in_index is {index}, but the backbone gives {len(channels)} maps.")
                if isinstance(index, int) and isinstance(given, int):
                    yield name, given, channels[index]
                elif not isinstance(index, int):
                    yield name, list(given) if isinstance(given, tuple) else given, [channels[i] for i in index]


def _parts(model: dict[str, Any], name: str) -> Iterator[dict[str, Any]]:
    part = model.get(name) or []
    return iter([part] if isinstance(part, dict) else part)
