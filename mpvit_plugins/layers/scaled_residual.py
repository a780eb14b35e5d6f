"""EDSR's residual block."""

import torch
from torch import Tensor, nn

from ..ops.conv import conv2d
from ..ops.norm_conv import Statistics
from ..ops.onednn import is_onednn_inference
from ..ops.winograd import suits_winograd
from .kept_kernels import KeepsKernels
from .weights import weights_of


class ScaledResidualBlock(KeepsKernels):
    """x + res_scale · conv(relu(conv(x)))"""

    def __init__(self, channels: int, res_scale: float) -> None:
        super().__init__()
        self.res_scale = res_scale
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        residual = self._convolve("second", self._convolve("first", x, "relu"))
        return torch.add(x, residual, alpha=self.res_scale)

    def _convolve(self, name: str, x: Tensor, activation: str = "none") -> Tensor:
        """Packing costs most on a small map. Winograd's kernels are four times the weights, too large to keep."""
        weight, bias = weights_of(getattr(self, name))
        if not is_onednn_inference(x) or bias is None or suits_winograd(x, weight, 1, 1):
            return conv2d(x, weight, bias, activation=activation)
        return self.kept(name)(x, weight, Statistics.of_bias(bias), 1, 1, activation, ())
