"""EDSR's residual block."""

import torch
from torch import Tensor, nn

from ..ops.conv import conv2d
from .weights import weights_of


class ScaledResidualBlock(nn.Module):
    """x + res_scale · conv(relu(conv(x)))"""

    def __init__(self, channels: int, res_scale: float) -> None:
        super().__init__()
        self.res_scale = res_scale
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        residual = conv2d(conv2d(x, *weights_of(self.first), activation="relu"), *weights_of(self.second))
        return torch.add(x, residual, alpha=self.res_scale)
