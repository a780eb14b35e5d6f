"""The contract and the options that our backbones share."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..checkpoints.network import Network
from ..errors import ConfigError
from ..ops.layout import in_layout

Arch = TypeVar("Arch")


class Backbone(Network):
    """A stem and stages, returning one NCHW map for each of `out_indices`.

    `frozen_stages=0` freezes the stem, and `n` the first n stages too. `norm_eval` keeps all BatchNorm statistics.
    """

    stem: nn.Module
    stages: nn.ModuleList

    def assemble(
        self,
        stem: nn.Module,
        stages: Sequence[nn.Module],
        stage_channels: Sequence[int],
        out_indices: int | Sequence[int],
        frozen_stages: int,
        norm_eval: bool,
    ) -> None:
        """Ends a subclass's constructor. Stage i must have stride 4 · 2^i."""
        count = len(stages)
        indices = [out_indices] if isinstance(out_indices, int) else list(out_indices)
        if not indices or not all(isinstance(index, int) and -count <= index < count for index in indices):
            raise ConfigError(f"out_indices={out_indices} must name stages from 0 to {count - 1}.")
        if not -1 <= frozen_stages <= count:
            raise ConfigError(f"frozen_stages={frozen_stages} must be from -1 (none) to {count} (all).")
        self.stem, self.stages = stem, nn.ModuleList(stages)
        self.frozen_stages, self.norm_eval = frozen_stages, norm_eval
        self.out_indices = tuple(index % count for index in indices)
        self.out_channels = [stage_channels[index] for index in self.out_indices]
        self.out_strides = [4 * 2**index for index in self.out_indices]
        # Stages past the last output stay, so that any checkpoint fits, but DDP must not wait for their gradients.
        for module in (*self._frozen(), *stages[max(self.out_indices) + 1 :]):
            module.requires_grad_(False)
        self.train()

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = self.stem(in_layout(x, torch.channels_last))
        maps = []
        for index in range(max(self.out_indices) + 1):
            x = self.stages[index](x)
            maps.append(x)
        # mmcv's compiled operators read channels-last memory as if it were NCHW, without a word.
        return tuple(in_layout(maps[index], torch.contiguous_format) for index in self.out_indices)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        for module in self._frozen():
            module.eval()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()
        return self

    def get_layer_depth(self, param_name: str, prefix: str = "") -> tuple[int, int]:
        """(a parameter's depth, the number of depths), for layer-wise decay. The stem is first, the heads last."""
        sizes = [self._stage_depths(index) for index in range(len(self.stages))]
        count = sum(sizes) + 2
        if not param_name.startswith(prefix):
            return count - 1, count
        part, *rest = param_name.removeprefix(prefix).split(".", 2)
        if part != "stages":
            return 0 if part == "stem" else count - 1, count
        return 1 + sum(sizes[: int(rest[0])]) + self._depth_in_stage(int(rest[0]), rest[1]), count

    def _stage_depths(self, stage: int) -> int:
        return 1

    def _depth_in_stage(self, stage: int, param_name: str) -> int:
        return 0

    def _frozen(self) -> Iterator[nn.Module]:
        yield from [self.stem, *self.stages][: self.frozen_stages + 1]


def drop_path_rates(final_rate: float, depths: Sequence[int]) -> list[list[float]]:
    """For each stage, its layers' rates, which rise linearly from 0 over the whole network."""
    if not 0 <= final_rate < 1:
        raise ConfigError(f"drop_path_rate={final_rate} must be at least 0 and below 1.")
    ramp = (final_rate * layer / max(sum(depths) - 1, 1) for layer in range(sum(depths)))
    return [[*islice(ramp, depth)] for depth in depths]


def choose_arch(arch: str | Mapping[str, Any], table: Mapping[str, Arch], kind: type[Arch]) -> Arch:
    """A named variant from `table`, or a custom one from a dict of the NamedTuple `kind`'s fields."""
    fields = ", ".join(kind._fields)  # type: ignore[attr-defined]
    if isinstance(arch, Mapping):
        try:
            return kind(**{key: value for key, value in arch.items() if key not in ("_scope_", "_delete_")})
        except TypeError:
            raise ConfigError(f"A custom arch has the keys {fields}, but this one has {', '.join(arch)}.") from None
    if not isinstance(arch, str) or arch not in table:
        raise ConfigError(f"Unknown arch {arch!r}. Choose {', '.join(table)}, or give dict({fields}).")
    return table[arch]
