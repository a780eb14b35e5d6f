"""CSPNet: A New Backbone that can Enhance Learning Capability of CNN (Wang et al., CVPR Workshops 2020)."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from mmengine.registry import MODELS
from torch import nn

from ..checkpoints import cspnet as foreign
from ..checkpoints import darknet
from ..checkpoints.sources import hub_repository
from ..errors import ConfigError
from ..layers.csp_dense import dense_stages
from ..layers.csp_parts import Parts
from ..layers.csp_residual import RESNEXT_GROUPS, DarknetStem, bottleneck_stage, darknet_stage, pooling_stem
from ..layers.csp_stage import FUSIONS, CrossStagePartial
from .backbone import Backbone, choose_arch, drop_path_rates


class Arch(NamedTuple):
    family: str
    depths: Sequence[int]
    widths: Sequence[int] = ()  # The dense family's follow from its growth rate.
    growth: int = 0


ARCHS = {
    "darknet53": Arch("darknet", (1, 2, 8, 8, 4), (64, 128, 256, 512, 1024)),
    "resnet50": Arch("resnet", (3, 3, 5, 2), (128, 256, 512, 1024)),
    "resnext50": Arch("resnext", (3, 3, 5, 2), (256, 512, 1024, 2048)),
    "densenet121": Arch("densenet", (6, 12, 24, 16), growth=32),
    "densenet169": Arch("densenet", (6, 12, 32, 32), growth=32),
    "densenet201": Arch("densenet", (6, 12, 48, 32), growth=32),
}
_FAMILIES = ("darknet", "resnet", "resnext", "densenet")


@MODELS.register_module()
class CSPNet(Backbone):
    """`arch` is a name in ARCHS, dict(family, depths, widths) or dict(family='densenet', depths, growth).

    `fusion` says how a stage ends: "both" transitions, the one before ("last") or after ("first") the concatenation,
    or "none" for the network without a split. `act_cfg` must be the activation that the weights were trained with;
    the default is timm's. Darknet's stride-2 stage counts as part of the stem.
    """

    marker = "stem.entry.conv.weight"
    foreign_formats = (*foreign.FORMATS, darknet.FORMAT)

    def __init__(
        self,
        arch: str | Mapping[str, Any] = "darknet53",
        fusion: str = "both",
        act_cfg: dict[str, Any] | None = None,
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
        self.arch, self.fusion = _checked(choose_arch(arch, ARCHS, Arch), fusion), fusion
        rates = drop_path_rates(drop_path_rate, self.arch.depths)
        default_act = {"type": "ReLU" if self.arch.family == "densenet" else "LeakyReLU"}
        parts = Parts(norm_cfg or {"type": "BN"}, act_cfg or default_act, with_cp)
        stem, stages = _build(self.arch, fusion, in_channels, rates, parts)
        self.assemble(stem, stages, [stage.out_channels for stage in stages], out_indices, frozen_stages, norm_eval)
        for conv in self.modules():
            if isinstance(conv, nn.Conv2d):
                nn.init.kaiming_normal_(conv.weight, mode="fan_in" if self.arch.growth else "fan_out")

    def check_pretrained(self) -> None:
        for cfg in self._init_cfgs():
            name = hub_repository(str(cfg.get("checkpoint")))
            if name in foreign.PUBLISHED.values() and not foreign.has_timm_activation(self):
                raise ConfigError(
                    f"'{name}' was not trained with {self.get_submodule('stem.entry.act')}. Set act_cfg=None."
                )
        super().check_pretrained()

    def describe_file(self, tensors: Mapping[str, Any]) -> str:
        blocks = {match.groups() for key in tensors if (match := re.match(r"(.+)\.blocks\.(\d+)\.", key))}
        depths = sorted(Counter(stage for stage, _ in blocks).values())
        layers = {part for key in tensors for part in key.split(".")}
        grouped = tensors.get("stages.0.blocks.0.units.1.conv.weight")
        is_resnext = grouped is not None and grouped.shape[1] * RESNEXT_GROUPS == len(grouped)
        fusion = FUSIONS[2 * ("inner" not in layers) + ("outer" not in layers)]
        for name, arch in ARCHS.items():
            fits = sorted(arch.depths) == depths and is_resnext == (arch.family == "resnext")
            if fits and (arch, fusion) != (self.arch, self.fusion):
                return f"The file seems to hold arch='{name}' with fusion='{fusion}': set those, or use another file."
        return ""

    def missing_file_advice(self) -> list[str]:
        name = next((name for name, arch in ARCHS.items() if arch == self.arch), "")
        if (name, self.fusion) in foreign.PUBLISHED:
            return [f"use timm's weights: --pretrained {foreign.PUBLISHED[name, self.fusion]}"]
        if name == "densenet121":
            return [
                "make one, since none is published: train configs/cspnet/imagenet_cspdensenet121.py",
                "use the plain DenseNet: fusion='none' and its neck widths, with --pretrained timm/densenet121.ra_in1k",
            ]
        return []


def _build(
    arch: Arch, fusion: str, in_channels: int, rates: list[list[float]], parts: Parts
) -> tuple[nn.Module, list[CrossStagePartial]]:
    if arch.family == "densenet":
        width = 2 * arch.growth
        return pooling_stem(in_channels, width, parts), dense_stages(width, arch.growth, rates, fusion, parts)
    is_darknet = arch.family == "darknet"
    width = arch.widths[0] // 2 if is_darknet else 64
    entry = parts.unit(in_channels, width, 3) if is_darknet else pooling_stem(in_channels, width, parts)
    groups = RESNEXT_GROUPS if arch.family == "resnext" else 1
    make_stage = darknet_stage if is_darknet else partial(bottleneck_stage, groups=groups)
    stages: list[CrossStagePartial] = []
    for stage_width, stage_rates in zip(arch.widths, rates, strict=True):
        stages.append(make_stage(width, stage_width, stage_rates, not stages, fusion, parts))
        width = stages[-1].out_channels
    return (DarknetStem(entry, stages[0], arch.depths[0]), stages[1:]) if is_darknet else (entry, stages)


def _checked(arch: Arch, fusion: str) -> Arch:
    family, depths, widths, growth = arch
    if family not in _FAMILIES:
        raise ConfigError(f"Unknown family {family!r} in arch. Choose {', '.join(_FAMILIES)}.")
    if fusion not in FUSIONS:
        raise ConfigError(f"Unknown fusion {fusion!r}. Choose {', '.join(map(repr, FUSIONS))}.")
    if fusion == "none" and family in ("resnet", "resnext"):
        raise ConfigError("fusion='none' is for the Darknet and dense families. Use your toolbox's ResNet or ResNeXt.")
    fewest = 2 if family == "darknet" else 1
    if not _are_multiples(depths, 1) or len(depths) < fewest:
        raise ConfigError(f"arch's depths must be {fewest} or more positive whole numbers, not {depths}.")
    if family == "densenet":
        if widths or not _are_multiples([growth], 1):
            raise ConfigError("A dense arch takes a positive whole growth rate, and no widths.")
        return Arch(family, tuple(depths), growth=growth)
    step = 2 * RESNEXT_GROUPS if family == "resnext" else 2
    if growth or not _are_multiples(widths, step) or len(widths) != len(depths):
        raise ConfigError(f"A {family} arch takes no growth, and a positive multiple of {step} as each stage's width.")
    return Arch(family, tuple(depths), tuple(widths))


def _are_multiples(values: Any, step: int) -> bool:
    return isinstance(values, Sequence) and all(isinstance(n, int) and n > 0 and n % step == 0 for n in values)
