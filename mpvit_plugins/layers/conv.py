"""Convolution, normalisation and activation as one unit."""

from typing import Any

from torch import Tensor, nn

from ..errors import MissingPackageError


def build_norm(norm_cfg: dict[str, Any], channels: int) -> nn.Module:
    try:
        from mmcv.cnn import build_norm_layer  # Not at import: the base install has no mmcv.
    except ModuleNotFoundError as error:
        raise MissingPackageError(f"{error}. Install this package with an extra, such as [det] or [all].") from error
    # `mmdet::` inheritance stamps `_scope_` into dicts, and mmcv would pass it to the layer.
    return build_norm_layer({key: value for key, value in norm_cfg.items() if key != "_scope_"}, channels)[1]


class ConvNormAct(nn.Module):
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
        return self.act(self.norm(self.conv(x)))
