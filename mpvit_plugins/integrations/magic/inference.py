"""How a trained network is run on whole pictures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...errors import ConfigError
from ...ops.tiling import OVERLAP, TILE, Restorer, in_quadrants, self_ensemble, tiled_bands

_SMALLEST_TILE = 2 * OVERLAP


@dataclass
class Inference:
    """`tiling` is the side of a tile, 'quadrants' (the authors') or 'none'. `tta` is the ×8 self-ensemble."""

    tiling: int | str | None = TILE
    tta: bool = False

    def __post_init__(self) -> None:
        is_tile = isinstance(self.tiling, int) and self.tiling >= _SMALLEST_TILE
        if not is_tile and self.tiling not in ("quadrants", "none", None):
            raise ConfigError(f"tiling={self.tiling!r} must be a side of {_SMALLEST_TILE} or more, quadrants or none.")

    @classmethod
    def from_cfg(cls, test_cfg: Mapping[str, Any] | None) -> "Inference":
        options = {key: value for key, value in (test_cfg or {}).items() if key != "_scope_"}
        if unknown := options.keys() - {"tiling", "tta"}:
            raise ConfigError(f"model.test_cfg takes tiling and tta, not {', '.join(sorted(unknown))}.")
        return cls(**options)

    def bands(self, restore: Restorer, x: Tensor, scale: int) -> Iterator[Tensor]:
        """The result from top to bottom. With tiles, only one band of it is in memory."""
        if self.tiling == "quadrants":
            restore = partial(in_quadrants, restore, scale=scale)
        if self.tta:
            restore = partial(self_ensemble, restore)
        return tiled_bands(restore, x, scale, self.tiling) if isinstance(self.tiling, int) else iter([restore(x)])

    def __call__(self, restore: Restorer, x: Tensor, scale: int) -> Tensor:
        return torch.cat(list(self.bands(restore, x, scale)), 2)

    def __str__(self) -> str:
        tiling = {"quadrants": "in the authors' quadrants", "none": "at once", "None": "at once"}.get(str(self.tiling))
        return (tiling or f"in tiles of up to {self.tiling}²") + (", with the ×8 self-ensemble" if self.tta else "")
