"""Layer-wise learning-rate decay, for any toolbox."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn

from ..errors import ConfigError


class LayerDecayConstructor(DefaultOptimWrapperConstructor):
    """Multiplies the rate by `paramwise_cfg.layer_decay_rate` for each backbone layer between a weight and the heads.

    The other keys of `paramwise_cfg` keep their meaning.
    """

    def __init__(self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: dict[str, Any] | None = None) -> None:
        super().__init__(optim_wrapper_cfg, paramwise_cfg)
        if not 0 < self.paramwise_cfg.get("layer_decay_rate", 0) <= 1:
            raise ConfigError("LayerDecayConstructor needs paramwise_cfg=dict(layer_decay_rate=...), from 0 to 1.")

    def add_params(self, params: list[dict[str, Any]], module: nn.Module, prefix: str = "", **options: Any) -> None:
        super().add_params(params, module, prefix, **options)
        if prefix:  # Upstream recurses through this method.
            return
        layer_depth = getattr(getattr(module, "backbone", None), "get_layer_depth", None)
        if layer_depth is None:
            raise ConfigError("LayerDecayConstructor needs a backbone with get_layer_depth, such as MPViT or CSPNet.")
        names = {parameter: name for name, parameter in module.named_parameters()}
        for group in params:
            depth, count = layer_depth(names[group["params"][0]], "backbone.")
            group["lr"] = group.get("lr", self.base_lr) * self.paramwise_cfg["layer_decay_rate"] ** (count - 1 - depth)
