"""Matrix products for each attention head, which read and write the heads where they lie among the tokens."""

import torch
from torch import Tensor

from .modes import is_traced, may_overwrite

_FEW_IMAGES, _MANY_TOKENS = 3, 256
_CPU_TOKENS = 128  # From here, a CPU sums any number of images faster one by one than after copying both factors.


def by_head(tokens: Tensor, size: int) -> Tensor:
    """(N, H, W, paths, C) -> (N, heads of `size` channels, H · W, size): a view, if they are contiguous."""
    n, height, width, paths, channels = tokens.shape
    return tokens.reshape(n, height * width, int(paths) * int(channels) // size, size).transpose(1, 2)


def summed_over_tokens(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ b, for two tensors by head."""
    if is_traced() or len(a) <= 1 or not (_image_by_image(a) or (a.is_cpu and a.shape[2] >= _CPU_TOKENS)):
        return a.transpose(2, 3) @ b
    return torch.stack([left.mT @ right for left, right in zip(a, b, strict=True)])


def add_product(tokens: Tensor, a: Tensor, matrices: Tensor, scale: float = 1.0) -> Tensor:
    """tokens + scale · a matrices, for `a` by head. It may write into `tokens`."""
    total = by_head(tokens, int(a.shape[3]))
    if not (may_overwrite(tokens, a, matrices) and tokens.is_contiguous()):
        return torch.add(total, a @ matrices, alpha=scale).transpose(1, 2).reshape(tokens.shape)
    if _image_by_image(a):
        for image, left, right in zip(total, a, matrices, strict=True):
            image.baddbmm_(left, right, alpha=scale)
    else:
        total.add_(a @ matrices, alpha=scale)
    return tokens


def _image_by_image(a: Tensor) -> bool:
    """Whether a call for each image is less work than copying the heads into one batch."""
    return len(a) <= _FEW_IMAGES and a.shape[2] >= _MANY_TOKENS
