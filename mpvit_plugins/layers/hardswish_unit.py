"""MPViT's convolution, norm and activation."""

from typing import Any

from torch import Tensor, nn

from ..ops.modes import differentiates_by_hand
from ..ops.norm_conv import Statistics
from ..ops.norm_hardswish import norm_hardswish
from ..ops.onednn import is_eager_float32
from .conv import ConvNormAct
from .weights import is_hooked, is_local_norm

_LARGE_MAP = 2**15


class HardswishUnit(ConvNormAct):
    def __init__(self, *shape: int, norm_cfg: dict[str, Any], act: bool = True) -> None:
        super().__init__(*shape, norm_cfg=norm_cfg, act=nn.Hardswish() if act else None)
        initialise(self.conv, self.conv.out_channels // self.conv.groups)

    def activated(self, y: Tensor) -> Tensor:
        norm: Any = self.norm
        if not (differentiates_by_hand(y) and y.is_cpu and y.numel() >= _LARGE_MAP and self._is_one_step(y)):
            return super().activated(y)
        if norm.training:
            norm.num_batches_tracked.add_(1)
        return norm_hardswish(y, Statistics.of_norm(norm), norm.training, norm.momentum)

    def _is_one_step(self, y: Tensor) -> bool:
        """Whether `norm_hardswish` does all that calling the two modules would, in float32 on a CPU."""
        norm: Any = self.norm
        if type(self.act) is not nn.Hardswish or is_hooked(self.act) or is_hooked(norm) or not is_local_norm(norm):
            return False
        fits = is_eager_float32(y, norm.weight) and len(norm.weight) == y.shape[1]
        return fits and norm.track_running_stats and norm.momentum is not None


def initialise(conv: nn.Conv2d, fan: int) -> None:
    """As in the paper."""
    nn.init.normal_(conv.weight, std=(2 / (conv.kernel_size[0] ** 2 * fan)) ** 0.5)
