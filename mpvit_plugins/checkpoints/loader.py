"""Loads a checkpoint completely, or leaves the model as it was and says what differs."""

from collections.abc import Iterable

from mmengine.logging import print_log
from mmengine.model import BaseTTAModel, is_model_wrapper
from torch import nn

from ..errors import BackboneOnlyError, CheckpointError
from .files import Source, read_checkpoint
from .formats import Tensors
from .matching import check_network, differences, find_network, listed, networks_in, under_prefix, with_prefix


def load_weights(model: nn.Module, path_or_url: Source, prefix: str | None = None, pretrained: bool = False) -> None:
    """Fills every tensor of `model` from one of our checkpoints or a foreign one.

    `prefix` picks a part of the file, such as 'backbone'. With `pretrained`, the file is a starting point: layers
    that depend on the class count or scale may stay new, and so may all heads if it holds just a backbone.
    """
    tensors = read_checkpoint(path_or_url)["state_dict"]
    if prefix:
        tensors = under_prefix(f"{prefix.rstrip('.')}.", tensors)
        if not tensors:
            raise CheckpointError(f"'{path_or_url}' has no tensor under the prefix '{prefix}'.")
    fill(model, fit_weights(model, tensors, path_or_url, pretrained))


def unwrapped(model: nn.Module) -> nn.Module:
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.get_submodule("module")
    return model


def fill(model: nn.Module, fitted: Tensors) -> None:
    state = unwrapped(model).state_dict()  # Carries the module versions that upstream's loading hooks read.
    state.update(fitted)
    unwrapped(model).load_state_dict(state)


def fit_weights(model: nn.Module, tensors: Tensors, source: Source, pretrained: bool = False) -> Tensors:
    """A file's tensors under the model's keys, checked. `source` names the file in messages."""
    model = unwrapped(model)
    wanted = model.state_dict()
    try:
        fitted, rest = _fit_networks(model, tensors, pretrained)
        places = tuple(networks_in(model))
        heads = {key: tensor for key, tensor in wanted.items() if not key.startswith(places)}
        fitted |= _fit_heads(heads, rest, pretrained, has_network=bool(places))
    except CheckpointError as error:
        raise type(error)(f"Cannot load '{source}'. {error}") from None
    if skipped := _layers(key for key in rest if key not in fitted and key not in wanted):
        note = " Detectron2's heads are not converted." if _is_detectron2(rest) else ""
        print_log(f"'{source}': skipped {listed(skipped)}, which this model has no place for.{note}", "current")
    if new := _layers(key for key in wanted if key not in fitted):
        print_log(f"'{source}': {listed(new)} start from new weights.", "current")
    return fitted


def _fit_networks(model: nn.Module, tensors: Tensors, pretrained: bool) -> tuple[Tensors, Tensors]:
    fitted: Tensors = {}
    rest = tensors
    for place, network in networks_in(model).items():
        found = find_network(network, tensors, place)
        if found is None:
            raise CheckpointError(f"It holds no {type(network).__name__}: its keys are {listed(tensors, 2)}")
        renewable = network.renewable_keys(found.network) if pretrained else ()
        check_network(network, found.network, renewable)
        usable = network.state_dict().keys() - set(renewable)
        fitted |= with_prefix(place, {key: tensor for key, tensor in found.network.items() if key in usable})
        rest = {key: tensor for key, tensor in found.rest.items() if key in rest or key not in tensors}
    return fitted, rest


def _fit_heads(wanted: Tensors, rest: Tensors, pretrained: bool, has_network: bool) -> Tensors:
    """The part of a model that is not ours: necks and heads, or all of it."""
    parts = {key.split(".")[0] for key in wanted}
    given = {key: tensor for key, tensor in rest.items() if key.split(".")[0] in parts}
    if wanted and has_network and not given.keys() & wanted.keys():
        if pretrained:
            return {}
        reason = "Detectron2's heads are not converted" if _is_detectron2(rest) else "It holds only the backbone"
        raise BackboneOnlyError(
            f"{reason}, so {listed(sorted(parts))} would stay random. To train from its backbone, use --pretrained."
        )
    renewable = [key for key in given if pretrained and key in wanted and _counts_classes(key, given, wanted)]
    if problem := differences(wanted, given, renewable):
        raise CheckpointError(f"It does not fit this model: {problem}. Use the config that it was trained with.")
    return {key: tensor for key, tensor in given.items() if key in wanted and key not in renewable}


def _counts_classes(key: str, given: Tensors, wanted: Tensors) -> bool:
    """Whether a head's tensor differs in its number of outputs alone. A wider layer would also change its reader."""
    ours, theirs = wanted[key].shape, given[key].shape
    return ours != theirs and ours[1:] == theirs[1:] and not key.startswith(("backbone.", "neck."))


def _is_detectron2(tensors: Tensors) -> bool:
    return any(key.startswith(("backbone.fpn_", "proposal_generator.", "roi_heads.")) for key in tensors)


def _layers(keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(key.rpartition(".")[0] or key for key in keys if not key.endswith("batches_tracked")))
