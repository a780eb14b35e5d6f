"""Bridges that let the last OpenMMLab releases run on current PyTorch, one file per breakage.

Each waits until the module that it mends is imported, and does nothing where it is not needed.
"""

from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec

from wrapt import register_post_import_hook

active: set[str] = set()  # The bridges applied so far.

# Module to wait for -> "file:function". A function takes that module, and returns False if it had nothing to do.
_ANY_MMCV = {
    "mmagic": "numpy_aliases:restore_bool8",
    "mmagic.version": "diffusion_editors:let_them_be_absent",
    "mmengine": "find_loader:restore",
    "mmengine.logging": "safe_globals:allow_training_state",
    "mmpretrain.utils.dependency": "multimodal:disable_if_broken",
}
_MMCV_LITE = {
    "mmcv": "compiled_ops:add_stand_in",
    "mmcv.ops.roi_align": "compiled_ops:use_torchvision_roi_align",
    "mmcv.ops.nms": "box_precision:widen_nms",
    "mmcv.ops.multi_scale_deform_attn": "cuda_ops:use_pytorch_deformable_attention",
    "mmdet.models.dense_heads.base_dense_head": "box_precision:widen_box_decoding",
    "mmdet.models.losses.focal_loss": "cuda_ops:use_pytorch_focal_loss",
    "mmdet.models.roi_heads.roi_extractors": "box_precision:widen_roi_extraction",
    "multiprocessing.spawn": "workers:import_us_first",
}


def uses_mmcv_lite() -> bool:
    """Whether the installed mmcv lacks its compiled operators."""
    mmcv = find_spec("mmcv")
    return mmcv is not None and PathFinder.find_spec("_ext", mmcv.submodule_search_locations) is None


def install() -> None:
    for module, bridge in (_ANY_MMCV | (_MMCV_LITE if uses_mmcv_lite() else {})).items():
        _apply_when_imported(module, bridge)


def _apply_when_imported(module: str, bridge: str) -> None:
    file, function = bridge.split(":")

    def apply(imported: object) -> None:
        if getattr(import_module(f"{__name__}.{file}"), function)(imported) is not False:
            active.add(bridge)

    register_post_import_hook(apply, module)
