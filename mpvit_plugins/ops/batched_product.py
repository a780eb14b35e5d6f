"""Batched matrix products, through oneDNN on a CPU where PyTorch's own are slow."""

import torch
from torch import Tensor

from .cpu import HAS_SLOW_PRODUCTS
from .modes import is_traced, needs_grad
from .onednn import runs_on_onednn

_WORTH_A_CALL = 2**21  # Multiplications in one product.


def batched_product(a: Tensor, b: Tensor) -> Tensor:
    """torch.bmm(a, b)"""
    plain = is_traced() or needs_grad(a, b) or a.dtype != torch.float32 or not runs_on_onednn(a)
    if plain or not HAS_SLOW_PRODUCTS or not len(a) or a.shape[1] * a.shape[2] * b.shape[2] < _WORTH_A_CALL:
        return torch.bmm(a, b)
    # The operator is very slow unless `a` is contiguous and `b` dense, by rows or by columns.
    weights = (b if b[0].is_contiguous() or b[0].T.is_contiguous() else b.contiguous()).mT
    linear = torch.ops.mkldnn._linear_pointwise
    return torch.stack([linear(x, w, None, "none", [], "") for x, w in zip(a.contiguous(), weights, strict=True)])
