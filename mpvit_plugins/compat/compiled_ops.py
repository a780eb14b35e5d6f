"""mmcv-lite has no `mmcv._ext`, yet every toolbox imports `mmcv.ops`. torchvision serves NMS and RoIAlign."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import MissingPackageError

if TYPE_CHECKING:
    from torch import Tensor


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise MissingPackageError(
                f"This model calls mmcv's compiled operator '{name}', which mmcv-lite lacks. "
                "Replace mmcv-lite with the compiled mmcv 2.1.0, or use a config without that operator."
            )

        return refuse

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        from torchvision.ops import nms

        if offset:
            boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return nms(boxes.float(), scores.float(), iou_threshold)

    @staticmethod
    def get_compiler_version() -> str:
        return "n/a"

    get_compiling_cuda_version = get_compiler_version


def add_stand_in(mmcv: Any) -> None:
    mmcv._ext = sys.modules["mmcv._ext"] = _StandIn("mmcv._ext")
    mmcv._ext.__spec__ = ModuleSpec("mmcv._ext", None)


def use_torchvision_roi_align(module: Any) -> None:
    import torchvision.ops

    compiled = module.roi_align

    def roi_align(
        input: Tensor,
        rois: Tensor,
        output_size: int | tuple[int, int],
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        pool_mode: str = "avg",
        aligned: bool = True,
    ) -> Tensor:
        if pool_mode != "avg":
            return compiled(input, rois, output_size, spatial_scale, sampling_ratio, pool_mode, aligned)
        return torchvision.ops.roi_align(input, rois, output_size, spatial_scale, sampling_ratio, aligned)

    module.roi_align = roi_align
