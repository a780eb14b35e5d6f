"""The residual sum of tokens shaped (N, H, W, paths, C), with stochastic depth for each image and path."""

from typing import NamedTuple

import torch
from torch import Tensor

from .modes import may_overwrite


class DropPath(NamedTuple):
    mask: Tensor  # (N, 1, 1, paths, 1)
    scale: float  # Apart from the mask, where half precision would round it.


def draw_drop_path(x: Tensor, rate: float) -> DropPath | None:
    if not rate:
        return None
    return DropPath(x.new_empty(x.shape[0], 1, 1, x.shape[3], 1).bernoulli_(1 - rate), 1 / (1 - rate))


def add_branch(x: Tensor, branch: Tensor, drop: DropPath | None, out: Tensor | None = None) -> Tensor:
    """x + scale · mask · branch. It may write into `branch`."""
    if out is None and may_overwrite(x, branch) and branch.is_contiguous():
        out = branch
    if drop is None:
        return torch.add(x, branch, out=out)
    return torch.addcmul(x, branch, drop.mask, value=drop.scale, out=out)


def branch_gradient(grad: Tensor, drop: DropPath | None) -> Tensor:
    return grad if drop is None else torch.addcmul(grad.new_zeros(()), grad, drop.mask, value=drop.scale)
