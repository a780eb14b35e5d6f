"""Convolution, normalisation and activation as one unit, folded into one step for inference on the CPU."""

from typing import Any

import torch
from torch import Tensor, nn

from ..ops.conv import conv2d
from ..ops.few_pixel_conv import few_pixel_conv2d, has_few_pixels, is_too_small_for_onednn
from ..ops.gradient_layout import with_gradient_in_its_layout
from ..ops.modes import is_traced
from ..ops.norm_conv import Statistics
from ..ops.onednn import is_onednn_inference
from ..ops.trained_conv import outweighs_map, trains_faster
from .bricks import build_norm
from .kept_kernels import KeepsKernels
from .weights import is_fixed_norm, is_hooked, is_plain_conv

_FUSED_ACTIVATIONS = {
    nn.Identity: "none",
    nn.Hardswish: "hardswish",
    nn.LeakyReLU: "leaky_relu",
    nn.ReLU: "relu",
    nn.SiLU: "swish",
}


def convolve(conv: nn.Module, x: Tensor) -> Tensor:
    """conv(x), in the form and layout that are fastest on a CPU."""
    if is_traced() or x.device.type != "cpu" or not isinstance(conv, nn.Conv2d):
        return conv(x)
    if not torch.is_grad_enabled() and is_too_small_for_onednn(x):
        return conv(x.contiguous())
    if is_plain_conv(conv) and trains_faster(x, conv.weight, conv.stride[0], conv.groups):
        return conv2d(x, conv.weight, conv.bias, conv.stride[0])
    if conv.kernel_size == (1, 1) or not outweighs_map(conv.weight, x):
        return conv(x)
    return conv(x.contiguous()).contiguous(memory_format=torch.channels_last)


class ConvNormAct(KeepsKernels):
    """On a GPU, checking the folded weights would launch more kernels than it saves, so the steps stay apart there."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        groups: int = 1,
        *,
        norm_cfg: dict[str, Any],
        act: nn.Module | None,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, 1, groups, bias=False)
        self.norm = build_norm(norm_cfg, out_channels)
        self.act = act or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        if is_too_small_for_onednn(x):
            return self.activated(self.conv(x.contiguous()))
        if not (is_onednn_inference(x) and self.can_fold()):
            return self.activated(convolve(self.conv, x))
        conv, norm, act = self.conv, self.norm, self.act
        kernel, stride, groups = conv.weight, conv.stride[0], conv.groups
        fused = _FUSED_ACTIVATIONS.get(type(act))
        activation = fused or "none", (act.negative_slope,) if isinstance(act, nn.LeakyReLU) else ()
        if isinstance(norm, nn.Identity):  # After mmcv's fuse_conv_bn.
            y = conv2d(x, kernel, conv.bias, stride, groups, *activation)
        elif has_few_pixels(x, kernel, stride, groups):  # Scaling the map is less work than scaling the kernel.
            return act(norm(few_pixel_conv2d(x, kernel, stride) if groups == 1 else convolve(conv, x)))
        else:
            y = self.kept("conv")(x, kernel, Statistics.of_norm(norm), stride, groups, *activation)
        return y if fused else act(y)

    def activated(self, y: Tensor) -> Tensor:
        return self.act(with_gradient_in_its_layout(self.norm(y)))

    def can_fold(self) -> bool:
        """Whether the norm is a fixed scale and shift, and nobody has changed or hooked into one of the steps."""
        conv, norm = self.conv, self.norm
        if not is_plain_conv(conv) or is_hooked(norm) or is_hooked(self.act):
            return False
        return isinstance(norm, nn.Identity) or (is_fixed_norm(norm) and conv.bias is None)
