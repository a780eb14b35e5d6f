"""Makes the small parts of a CSPNet from its options."""

from typing import Any, NamedTuple

from torch import nn

from ..errors import ConfigError
from .bricks import build_norm, guarded, mmcv_bricks, without_scope
from .conv import ConvNormAct


class Parts(NamedTuple):
    norm_cfg: dict[str, Any]
    act_cfg: dict[str, Any]
    with_cp: bool = False

    def norm(self, channels: int) -> nn.Module:
        return build_norm(self.norm_cfg, channels)

    def act(self) -> nn.Module:
        options, build = without_scope(self.act_cfg), mmcv_bricks().build_activation_layer
        kind = options.pop("type", None)
        if kind in ("ReLU", "LeakyReLU"):  # Their gradients need only the output.
            options.setdefault("inplace", True)
        try:
            return nn.Mish(**options) if kind == "Mish" else guarded(build({"type": kind, **options}))
        except (KeyError, TypeError) as error:
            raise ConfigError(
                f"act_cfg={self.act_cfg} is no activation. Give, for example, dict(type='Mish'), dict(type='SiLU') "
                "or dict(type='LeakyReLU', negative_slope=0.1)."
            ) from error

    def unit(self, *shape: int, act: bool = True) -> ConvNormAct:
        """Convolution, norm and activation. `shape` is input and output channels, kernel size, stride and groups."""
        return ConvNormAct(*shape, norm_cfg=self.norm_cfg, act=self.act() if act else None)

    def drop_path(self, rate: float) -> nn.Module | None:
        return mmcv_bricks().DropPath(rate) if rate else None
