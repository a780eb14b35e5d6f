"""One MPViT stage: embeddings at several scales, an encoder for each, a local branch, and their interaction."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .hardswish_unit import HardswishUnit, initialise
from .multi_path_encoder import MultiPathEncoder


class PatchEmbed(nn.Module):
    def __init__(self, width: int, stride: int, norm_cfg: dict[str, Any]) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(width, width, 3, stride, 1, groups=width, bias=False)
        self.pointwise = HardswishUnit(width, width, norm_cfg=norm_cfg)
        initialise(self.depthwise, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(x))


class MultiScalePatchEmbed(nn.ModuleList):
    """A chain of embeddings, whose outputs see 3×3, 5×5 and 7×7 patches."""

    def forward(self, x: Tensor) -> list[Tensor]:
        embeddings = []
        for embed in self:
            x = embed(x)
            embeddings.append(x)
        return embeddings


class LocalBranch(nn.Module):
    def __init__(self, width: int, norm_cfg: dict[str, Any]) -> None:
        super().__init__()
        self.first = HardswishUnit(width, width, norm_cfg=norm_cfg)
        self.depthwise = HardswishUnit(width, width, 3, 1, width, norm_cfg=norm_cfg)
        self.last = HardswishUnit(width, width, norm_cfg=norm_cfg, act=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.last(self.depthwise(self.first(x)))


class MultiPathStage(nn.Module):
    def __init__(
        self,
        paths: int,
        width: int,
        out_channels: int,
        stride: int,
        mlp_ratio: float,
        drop_path_rates: Sequence[float],
        norm_cfg: dict[str, Any],
        with_cp: bool,
    ) -> None:
        super().__init__()
        self.embed = MultiScalePatchEmbed(PatchEmbed(width, 1 if path else stride, norm_cfg) for path in range(paths))
        self.local = LocalBranch(width, norm_cfg)
        self.encoder = MultiPathEncoder(paths, width, mlp_ratio, drop_path_rates, with_cp)
        self.interaction = HardswishUnit((1 + paths) * width, out_channels, norm_cfg=norm_cfg)

    def forward(self, x: Tensor) -> Tensor:
        embeddings = self.embed(x)
        local, x = self.local(embeddings[0]), torch.cat(embeddings, 1)
        del embeddings  # The encoder can then have their memory.
        x = torch.cat([local, self.encoder(x)], 1)
        return self.interaction(x)
