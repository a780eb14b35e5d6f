"""The base of our networks: whichever loader is used, they load completely or raise."""

from collections.abc import Collection, Mapping
from inspect import signature
from typing import Any, ClassVar

from mmengine.model import BaseModule, PretrainedInit, initialize
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from ..errors import CheckpointError, ConfigError, MissingFileError
from .files import weights_in
from .formats import ForeignFormat
from .loader import load_weights
from .matching import check_network, find_network, listed, under_prefix, with_prefix
from .sources import local_file


class Network(BaseModule):
    marker: ClassVar[str]  # A key that all our own checkpoints of this network have.
    foreign_formats: ClassVar[tuple[ForeignFormat, ...]] = ()
    _is_init: bool

    def __init__(self, init_cfg: dict[str, Any] | list[dict[str, Any]] | None, leftovers: dict[str, Any]) -> None:
        super().__init__(init_cfg)
        self._has_weights = False
        self._refuse(leftovers)

    def describe_file(self, tensors: Mapping[str, Tensor]) -> str:
        """What a file that does not fit seems to hold, and the fix."""
        return ""

    def missing_file_advice(self) -> list[str]:
        """Ways to get pretrained weights for this network."""
        return []

    def renewable_keys(self, tensors: Mapping[str, Tensor]) -> Collection[str]:
        """The keys, of the network or of `tensors`, that a pretrained start from `tensors` leaves out."""
        return ()

    def init_weights(self) -> None:
        if self._is_init:
            return
        initialize(self, [cfg for cfg in self._init_cfgs() if not _is_pretrained(cfg)])
        self.check_pretrained()
        for cfg in filter(_is_pretrained, self._init_cfgs()):
            load_weights(self, cfg["checkpoint"], cfg.get("prefix"), pretrained=True)
        self._is_init = True

    def check_pretrained(self) -> None:
        """Raises, with the choices, if `init_cfg` names a file that is not there."""
        for cfg in filter(_is_pretrained, self._init_cfgs()):
            try:
                local_file(str(cfg["checkpoint"]))
            except MissingFileError as error:
                choices = [
                    *self.missing_file_advice(),
                    "name other weights: --pretrained FILE|URL (in a config, init_cfg's checkpoint)",
                    "start from random weights: --pretrained none (in a config, init_cfg=None)",
                ]
                problem = f"{error} {type(self).__name__} needs it as its pretrained weights. You can:"
                raise MissingFileError("\n  - ".join([problem, *choices])) from None

    def _init_cfgs(self) -> list[dict[str, Any]]:
        return [self.init_cfg] if isinstance(self.init_cfg, dict) else list(self.init_cfg or [])

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Upstream's loaders only warn about keys that they do not know, so rename and check them here."""
        given = under_prefix(prefix, state_dict)
        found = find_network(self, weights_in(given))
        if found:
            check_network(self, found.network)
            for key in given:
                del state_dict[prefix + key]
            state_dict.update(with_prefix(prefix, found.network))
            self._has_weights = True
        elif not self._has_weights:
            raise CheckpointError(
                f"The checkpoint holds no {type(self).__name__}, which would stay random. "
                f"Its keys under '{prefix}' are: {listed(given, 2) or 'none'}"
            )
        else:  # Another backbone's file may still supply the heads.
            for key in given.keys() & self.state_dict().keys() if prefix else ():
                del state_dict[prefix + key]
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _refuse(self, leftovers: dict[str, Any]) -> None:
        name = type(self).__name__
        if leftovers.pop("pretrained", None) is not None:
            raise ConfigError(f"{name} takes its weights from init_cfg. Set model.pretrained=None in the config.")
        if leftovers:
            options = [option for option in signature(type(self)).parameters if option != "leftovers"]
            raise ConfigError(
                f"{name} does not take {', '.join(f'{key}={value!r}' for key, value in leftovers.items())}. "
                f"If that is left over from an inherited config, add _delete_=True beside type='{name}'. "
                f"Its options are {', '.join(options)}."
            )


def _is_pretrained(cfg: Mapping[str, Any]) -> bool:
    return cfg["type"] in ("Pretrained", PretrainedInit)


def _hand_down_weights(parent: nn.Module, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    """Loaders show a child only the keys under its name, so a bare backbone file must be moved there first."""
    for name, child in parent.named_children():
        if prefix or not isinstance(child, Network) or under_prefix(f"{name}.", state_dict):
            continue
        if found := find_network(child, weights_in(state_dict)):
            state_dict.clear()
            state_dict.update({key: value for key, value in found.rest.items() if not key.startswith(f"{name}.")})
            state_dict.update(with_prefix(f"{name}.", found.network))


def _watch_parent(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    if isinstance(child, Network) and "_hands_down_weights" not in vars(parent):
        vars(parent)["_hands_down_weights"] = True
        parent._register_load_state_dict_pre_hook(_hand_down_weights, with_module=True)


register_module_module_registration_hook(_watch_parent)
