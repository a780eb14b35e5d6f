"""MPViT: Multi-Path Vision Transformer for Dense Prediction (Lee et al., CVPR 2022)."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mmengine.registry import MODELS
from torch import nn

from ..checkpoints import mpvit as authors
from ..errors import ConfigError
from ..layers.hardswish_unit import HardswishUnit
from ..layers.multi_path_stage import MultiPathStage
from ..ops.attention_block import HEADS
from .backbone import Backbone, choose_arch, drop_path_rates


class Arch(NamedTuple):
    paths: Sequence[int]
    layers: Sequence[int]
    widths: Sequence[int]
    mlp_ratio: float


ARCHS = {
    "tiny": Arch((2, 3, 3, 3), (1, 2, 4, 1), (64, 96, 176, 216), 2),
    "xsmall": Arch((2, 3, 3, 3), (1, 2, 4, 1), (64, 128, 192, 256), 4),
    "small": Arch((2, 3, 3, 3), (1, 3, 6, 3), (64, 128, 216, 288), 4),
    "base": Arch((2, 3, 3, 3), (1, 3, 8, 3), (128, 224, 368, 480), 4),
}


@MODELS.register_module()
class MPViT(Backbone):
    """`arch` is tiny, xsmall, small, base or dict(paths, layers, widths, mlp_ratio)."""

    marker = "stages.0.encoder.position.weight"
    foreign_formats = (authors.FORMAT,)

    def __init__(
        self,
        arch: str | Mapping[str, Any] = "small",
        in_channels: int = 3,
        out_indices: int | Sequence[int] = (0, 1, 2, 3),
        drop_path_rate: float = 0.0,
        norm_cfg: dict[str, Any] | None = None,
        norm_eval: bool = False,
        frozen_stages: int = -1,
        with_cp: bool = False,
        init_cfg: dict[str, Any] | list[dict[str, Any]] | None = None,
        **leftovers: Any,
    ) -> None:
        super().__init__(init_cfg, leftovers)
        self.arch = _checked(choose_arch(arch, ARCHS, Arch))
        paths, layers, widths, mlp_ratio = self.arch
        norm_cfg = norm_cfg or {"type": "BN"}
        rates = drop_path_rates(drop_path_rate, layers)
        outputs = [*widths[1:], widths[-1]]
        stem = nn.Sequential(
            HardswishUnit(in_channels, widths[0] // 2, 3, 2, norm_cfg=norm_cfg),
            HardswishUnit(widths[0] // 2, widths[0], 3, 2, norm_cfg=norm_cfg),
        )
        stages = [
            MultiPathStage(paths[i], widths[i], outputs[i], 2 if i else 1, mlp_ratio, rates[i], norm_cfg, with_cp)
            for i in range(len(widths))
        ]
        self.assemble(stem, stages, outputs, out_indices, frozen_stages, norm_eval)

    def _stage_depths(self, stage: int) -> int:
        return self.arch.layers[stage]

    def _depth_in_stage(self, stage: int, param_name: str) -> int:
        if param_name.startswith("encoder.layers."):
            return int(param_name.split(".")[2])
        return self.arch.layers[stage] - 1 if param_name.startswith("interaction.") else 0

    def describe_file(self, tensors: Mapping[str, Any]) -> str:
        keys = (f"stages.{stage}.local.first.conv.weight" for stage in range(4))
        widths = tuple(len(tensors[key]) for key in keys if key in tensors)
        for name, arch in ARCHS.items():
            if arch.widths == widths != tuple(self.arch.widths):
                return f"The file holds arch='{name}': use that variant's config, or this variant's file."
        return ""

    def missing_file_advice(self) -> list[str]:
        name = next((name for name, arch in ARCHS.items() if arch == self.arch), None)
        if name is None:
            return []
        return [
            f"put the authors' file there: {authors.imagenet_url(name)} (under their licence; the link may be dead)",
            f"make one: train configs/mpvit/imagenet_mpvit_{authors.SHORT_NAMES[name]}.py",
        ]


def _checked(arch: Arch) -> Arch:
    lists = arch[:3]
    if not all(isinstance(values, Sequence) and len(values) == len(lists[0]) > 0 for values in lists):
        raise ConfigError(f"arch needs one entry for each stage in paths, layers and widths, but has {lists}.")
    if not all(isinstance(value, int) and value > 0 for values in lists for value in values):
        raise ConfigError(f"arch needs positive whole numbers in paths, layers and widths, but has {lists}.")
    if any(width % HEADS for width in arch.widths):
        raise ConfigError(f"arch's widths {arch.widths} must be multiples of the {HEADS} attention heads.")
    if not isinstance(arch.mlp_ratio, int | float) or arch.mlp_ratio * min(arch.widths) < 1:
        raise ConfigError(f"arch's mlp_ratio must be one positive number, not {arch.mlp_ratio}.")
    return arch
