"""oneDNN's own convolution, which fuses the activation and takes kernels packed in advance. It has no gradient."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from .modes import is_autocasting, is_traced, is_transformed, needs_grad

_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_TELLS_LAYOUTS = hasattr(torch.ops.mkldnn, "_get_mkldnn_serialized_md")  # Not in PyTorch 2.1.


def runs_on_onednn(x: Tensor) -> bool:
    """Whether convolutions of `x` go to oneDNN, which can be three times as fast as the CPU's matrix product."""
    if not _HAS_ONEDNN or x.device.type != "cpu" or x.dtype not in (torch.float32, torch.bfloat16):
        return False
    return is_traced() or torch._C._get_mkldnn_enabled()


def can_fuse(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    return not needs_grad(x, weight, bias) and is_eager_float32(x, weight)


def is_eager_float32(x: Tensor, weight: Tensor) -> bool:
    """Whether the fused operator takes these, gradients aside."""
    if is_traced() or not runs_on_onednn(x) or is_autocasting(x):
        return False
    return x.dtype == weight.dtype == torch.float32 and x.dim() == 4 and x.numel() > 0


def is_onednn_inference(x: Tensor) -> bool:
    """Whether the caller has switched gradients off and `x` can go to the fused operator."""
    return not torch.is_grad_enabled() and can_fuse(x, x)


def fused_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: int,
    groups: int,
    activation: str = "none",
    scalars: Sequence[float] = (),
) -> Tensor:
    """activation(F.conv2d(x, weight, bias, stride, padding=kernel // 2, groups=groups), *scalars)"""
    algorithm = "none" if activation == "gelu" else ""
    geometry = _geometry(weight, stride, groups)
    return torch.ops.mkldnn._convolution_pointwise(x, weight, bias, *geometry, activation, list(scalars), algorithm)


def add_conv2d_(total: Tensor, x: Tensor, weight: Tensor, bias: Tensor, groups: int) -> None:
    """total += F.conv2d(x, weight, bias, padding=kernel // 2, groups=groups), with no map in between."""
    geometry = _geometry(weight, 1, groups)
    torch.ops.mkldnn._convolution_pointwise_.binary(total, x, weight, bias, *geometry, "add", 1.0, None, [], None)


def packed(weight: Tensor, stride: int, groups: int, input_shape: Sequence[int]) -> Tensor:
    """`weight` in the layout that `fused_conv2d` would give it at each call. Other inputs can be ten times slower."""
    return torch.ops.mkldnn._reorder_convolution_weight(weight, *_geometry(weight, stride, groups), list(input_shape))


def is_packed_for(kernel: Tensor, stride: int, groups: int, input_shape: Sequence[int]) -> bool:
    """Whether `packed` would give this kernel's layout for such an input too, as it does for most sizes."""
    if not _TELLS_LAYOUTS or is_transformed():  # `torch.func` hides a tensor's bytes.
        return False
    return _layout(kernel) == _best_layout(kernel.shape, stride, groups, tuple(input_shape), torch.get_num_threads())


@lru_cache(256)  # A network's layers have few shapes among them.
def _best_layout(shape: torch.Size, stride: int, groups: int, input_shape: tuple[int, ...], threads: int) -> bytes:
    """The layout that `packed` chooses. It depends on `threads`, which is here only for the cache."""
    return _layout(packed(torch.empty(shape, dtype=torch.float32, device="cpu"), stride, groups, input_shape))


def _layout(kernel: Tensor) -> bytes:
    return torch.ops.mkldnn._get_mkldnn_serialized_md(kernel).numpy().tobytes()


def _geometry(weight: Tensor, stride: int, groups: int) -> tuple[list[int], list[int], list[int], int]:
    return [side // 2 for side in weight.shape[2:]], [stride, stride], [1, 1], groups
