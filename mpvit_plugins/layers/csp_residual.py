"""Stems, blocks and stages of the Darknet, ResNet and ResNeXt families."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn

from ..ops.bands import in_bands
from ..ops.onednn import is_onednn_inference
from .conv import ConvNormAct
from .csp_parts import Parts
from .csp_stage import CrossStagePartial, Widths
from .recompute import recomputed
from .weights import is_hooked

RESNEXT_GROUPS = 32
_BAND_PIXELS = 2**16


class ResidualBlock(nn.Module):
    """act(x + drop_path(units(x)))"""

    def __init__(self, units: Sequence[nn.Module], act: nn.Module | None, drop_path_rate: float, parts: Parts) -> None:
        super().__init__()
        self.units = nn.Sequential(*units)
        self.drop_path = parts.drop_path(drop_path_rate)
        self.act = act
        self.with_cp = parts.with_cp

    def forward(self, x: Tensor) -> Tensor:
        return recomputed(self._add, self, x, random=self.drop_path is not None) if self.with_cp else self._add(x)

    def _add(self, x: Tensor) -> Tensor:
        y = self.units(x) if self.drop_path is None else self.drop_path(self.units(x))
        y = x + y if y.requires_grad else y.add_(x)
        return y if self.act is None else self.act(y)


class DarknetStem(nn.Module):
    """The first convolution and the stride-2 stage."""

    def __init__(self, entry: nn.Module, stage: CrossStagePartial, depth: int) -> None:
        super().__init__()
        self.entry, self.stage = entry, stage
        self.halo = 2 + 2 * depth

    def forward(self, x: Tensor) -> Tensor:
        # These maps are the network's largest. On a CPU, faulting in their pages costs as much as their arithmetic.
        if is_onednn_inference(x) and x[:, 0].numel() > _BAND_PIXELS and self._is_local():
            return in_bands(self._whole, x, 2, self.halo, _BAND_PIXELS)
        return self._whole(x)

    def _whole(self, x: Tensor) -> Tensor:
        return self.stage(self.entry(x))

    def _is_local(self) -> bool:
        units = (module for module in self.modules() if isinstance(module, ConvNormAct))
        return all(unit.can_fold() for unit in units) and not any(m.training or is_hooked(m) for m in self.modules())


def pooling_stem(in_channels: int, width: int, parts: Parts) -> nn.Module:
    return nn.Sequential(OrderedDict(entry=parts.unit(in_channels, width, 7, 2), pool=nn.MaxPool2d(3, 2, 1)))


def darknet_stage(
    in_channels: int, width: int, rates: Sequence[float], is_first: bool, fusion: str, parts: Parts
) -> CrossStagePartial:
    """`rates` has each block's drop path rate."""
    half = width if is_first or fusion == "none" else width // 2
    blocks = [
        ResidualBlock([parts.unit(half, width // 2), parts.unit(width // 2, half, 3)], None, rate, parts)
        for rate in rates
    ]
    return CrossStagePartial(
        parts.unit(in_channels, width, 3, 2),
        lambda: (parts.unit(width, half), parts.unit(width, half)),
        nn.Sequential(*blocks),
        parts.unit,
        Widths(half, half, half, width),
        fusion,
    )


def bottleneck_stage(
    in_channels: int, width: int, rates: Sequence[float], is_first: bool, fusion: str, parts: Parts, groups: int = 1
) -> CrossStagePartial:
    """A ResNet stage or, with groups, a ResNeXt stage."""
    half, inner = width if groups == 1 else width // 2, width // 2

    def bottleneck(rate: float) -> ResidualBlock:
        last = parts.unit(inner, half, act=False)
        if getattr(last.norm, "weight", None) is not None:
            nn.init.zeros_(last.norm.get_parameter("weight"))  # A new block passes its input on.
        units = [parts.unit(half, inner), parts.unit(inner, inner, 3, 1, groups), last]
        return ResidualBlock(units, parts.act(), rate, parts)

    return CrossStagePartial(
        None if is_first else parts.unit(in_channels, in_channels, 3, 2, groups),
        lambda: (parts.unit(in_channels, half, act=False), parts.unit(in_channels, half, act=False)),
        nn.Sequential(*map(bottleneck, rates)),
        parts.unit,
        Widths(half, half, half, width),
        fusion,
    )
