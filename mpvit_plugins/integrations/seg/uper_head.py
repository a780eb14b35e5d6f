"""mmseg's UPerHead with far less arithmetic."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmengine.dist import get_world_size
from mmseg.models.decode_heads import UPerHead
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ...layers.bricks import guarded
from ...layers.weights import is_fixed_norm, is_hooked, is_plain_conv
from ...ops.conv import conv2d
from ...ops.layout import in_layout
from ...ops.modes import is_traced
from ...ops.norm_conv import Statistics
from ...ops.onednn import is_onednn_inference
from ...ops.upsampled_conv import add_upsampled_conv


class FastUPerHead(UPerHead):
    """Has `UPerHead`'s arguments, checkpoints, outputs and gradients, but never upsamples and joins the pyramid."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        guarded(self)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return super().forward(inputs).contiguous()

    def _forward_feature(self, inputs: Sequence[Tensor]) -> Tensor:
        fusion = self.fpn_bottleneck
        if is_traced() or not _is_plain(fusion):
            return super()._forward_feature(inputs)
        maps = [in_layout(x, torch.channels_last) for x in self._transform_inputs(inputs)]
        finest_weight, *coarser_weights = fusion.conv.weight.split(self.channels, 1)
        pyramid = self._pyramid(maps)
        fused = conv2d(pyramid.pop(0), finest_weight)
        for level, weight in zip(pyramid, coarser_weights, strict=True):
            fused = add_upsampled_conv(fused, level, weight, self.align_corners)
        if fusion.conv.bias is not None:
            fused = fused + fusion.conv.bias[:, None, None].to(fused.dtype)
        return _after_conv(fusion, fused)

    def _pyramid(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """The levels at their own sizes, the finest first."""
        level = self.psp_forward(maps).contiguous(memory_format=torch.channels_last)
        pyramid = [level]
        for index in reversed(range(len(maps) - 1)):
            level = F.interpolate(level, maps[index].shape[2:], mode="bilinear", align_corners=self.align_corners)
            level.add_(_through(self.lateral_convs[index], maps[index]))
            pyramid.insert(0, _through(self.fpn_convs[index], level))
        return pyramid

    def psp_forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """One image pooled to 1×1 has no batch statistics. Upstream raises; that BatchNorm uses its running ones."""
        branches = zip(self.psp_modules.pool_scales, self.psp_modules, strict=True)
        norms = [branch[1].norm for scale, branch in branches if scale == 1 and len(inputs[-1]) == 1]
        starved = [norm for norm in norms if isinstance(norm, _BatchNorm) and norm.training and not _is_shared(norm)]
        try:
            for norm in starved:
                norm.eval()
            return super().psp_forward(inputs)
        finally:
            for norm in starved:
                norm.train()


def _is_plain(unit: Any) -> bool:
    """Not, for example, weight-standardised, pruned or watched by Grad-CAM."""
    if type(unit) is not ConvModule or unit.order != ("conv", "norm", "act") or is_hooked(unit):
        return False
    return is_plain_conv(unit.conv) and unit.conv.stride == (1, 1) and unit.conv.groups == 1


def _through(unit: ConvModule, x: Tensor) -> Tensor:
    """unit(x), with `conv2d`'s faster forms."""
    if not _is_plain(unit):
        return unit(x)
    return _after_conv(unit, conv2d(x, unit.conv.weight, unit.conv.bias))


def _after_conv(unit: ConvModule, x: Tensor) -> Tensor:
    """It may write into `x`."""
    norm, act = unit.norm, unit.activate if unit.with_activation else None
    overwrites = is_onednn_inference(x) and not any(step is not None and is_hooked(step) for step in (norm, act))
    if overwrites and is_fixed_norm(norm):
        scale, shift = (vector[:, None, None] for vector in Statistics.of_norm(norm).scale_and_shift())
        x = torch.addcmul(shift, x, scale, out=x)
    elif norm is not None:
        x = norm(x)
    if overwrites and type(act) is nn.ReLU:
        return x.relu_()
    return x if act is None else act(x)


def _is_shared(norm: nn.Module) -> bool:
    return isinstance(norm, nn.SyncBatchNorm) and get_world_size() > 1
