"""Layers, blocks and stages of the dense family."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ..ops.gradient_layout import layout_of
from ..ops.modes import is_traced
from .conv import convolve
from .csp_parts import Parts
from .csp_stage import CrossStagePartial, Widths
from .recompute import recomputed


class DenseLayer(nn.Module):
    """Norm, activation and 1×1 convolution of all earlier features, then the same with 3×3.

    Backward joins and normalises the features again, which keeps a block's memory linear in its depth.
    """

    def __init__(self, in_channels: int, growth: int, drop_path_rate: float, parts: Parts) -> None:
        super().__init__()
        self.norm, self.act = parts.norm(in_channels), parts.act()
        self.squeeze = parts.unit(in_channels, 4 * growth)
        self.grow = nn.Conv2d(4 * growth, growth, 3, padding=1, bias=False)
        self.drop_path = parts.drop_path(drop_path_rate)
        self.with_cp = parts.with_cp

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        if not torch.is_grad_enabled():
            y = self._whole(*features)
        elif self.with_cp:
            y = recomputed(self._whole, self, *features, random=False)
        else:  # The repeat stops once it has the convolution's input, so no convolution runs twice.
            y = recomputed(self._squeezed, self.norm, *features, random=False)
            y = convolve(self.grow, self.squeeze.act(self.squeeze.norm(y)))
        return y if self.drop_path is None else self.drop_path(y)

    def _joined(self, features: Sequence[Tensor]) -> Tensor:
        return self.act(self.norm(torch.cat(list(features), 1)))

    def _squeezed(self, *features: Tensor) -> Tensor:
        return convolve(self.squeeze.conv, self._joined(features))

    def _whole(self, *features: Tensor) -> Tensor:
        return convolve(self.grow, self.squeeze(self._joined(features)))


class DenseBlock(nn.ModuleList):
    """x -> [x, x1, …, xm]"""

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for layer in self:
            features.append(layer(features))
            if len(features) == 2 and not (is_traced() or torch.is_grad_enabled()):
                # A small map's layers give NCHW, and joining two layouts is slow.
                features[0] = x.contiguous(memory_format=layout_of(features[1]))
        return torch.cat(features, 1)


class Channels(nn.Module):
    """One half of a partial dense block's input."""

    def __init__(self, start: int, stop: int) -> None:
        super().__init__()
        self.start, self.stop = start, stop

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.start : self.stop].contiguous(memory_format=torch.channels_last)

    def extra_repr(self) -> str:
        return f"{self.start}:{self.stop}"


def dense_stages(
    width: int, growth: int, rates: Sequence[Sequence[float]], fusion: str, parts: Parts
) -> list[CrossStagePartial]:
    """The stages after a stem of `width` channels. `rates` has, for each stage, each layer's drop path rate."""
    stages: list[CrossStagePartial] = []
    passed_on = width  # By the DenseNet of the same depths.
    for index, stage_rates in enumerate(rates):
        down: nn.Module | None = None
        if stages:
            width, down = stages[-1].out_channels, nn.AvgPool2d(2)
        if stages and fusion == "none":
            width, down = passed_on, _transition(width, passed_on, parts, pool=nn.AvgPool2d(2))
        passed_on = (passed_on + growth * len(stage_rates)) // (2 if index < len(rates) - 1 else 1)
        stages.append(_stage(down, width, passed_on, growth, stage_rates, fusion, parts))
    stages[-1].final = nn.Sequential(OrderedDict(norm=parts.norm(stages[-1].out_channels), act=parts.act()))
    return stages


def _stage(
    down: nn.Module | None, width: int, outer: int, growth: int, rates: Sequence[float], fusion: str, parts: Parts
) -> CrossStagePartial:
    skip = 0 if fusion == "none" else width // 2
    grown = width - skip + growth * len(rates)
    return CrossStagePartial(
        down,
        lambda: (Channels(0, skip), Channels(skip, width)),
        DenseBlock(DenseLayer(width - skip + growth * i, growth, rate, parts) for i, rate in enumerate(rates)),
        partial(_transition, parts=parts),
        Widths(skip, grown, grown // 2, outer),
        fusion,
    )


def _transition(in_channels: int, out_channels: int, parts: Parts, **after: nn.Module) -> nn.Module:
    conv = nn.Conv2d(in_channels, out_channels, 1, bias=False)
    return nn.Sequential(OrderedDict(norm=parts.norm(in_channels), act=parts.act(), conv=conv, **after))
