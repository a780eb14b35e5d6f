"""MPViT's attention, whose cost is linear in the number of tokens."""

import torch
from torch import Tensor

from .conv import conv2d
from .path_linear import to_map, to_tokens


def factorized_attention(qkv: Tensor, kernel: Tensor, bias: Tensor, heads: int) -> Tensor:
    """d^-0.5 · q (softmax(k)ᵀ v) + q ⊙ depthwise(v), for each path and head, with the softmax over tokens.

    `qkv` is (N, H, W, paths, 3 · C), `kernel` is (paths · C, 1, k, k), and the result is (N, H, W, paths, C).
    """
    n, height, width = qkv.shape[:3]
    paths, channels = int(qkv.shape[3]), int(qkv.shape[4]) // 3
    q, k, v = qkv.reshape(n, height, width, paths, 3, channels).permute(4, 0, 1, 2, 3, 5).contiguous().unbind()

    def by_head(tokens: Tensor) -> Tensor:
        return tokens.view(n, height * width, paths * heads, channels // heads).transpose(1, 2)

    position = to_tokens(conv2d(to_map(v), kernel, bias, groups=paths * channels), paths)
    content = by_head(q) @ _context(by_head(k), by_head(v))
    scale = (channels // heads) ** -0.5
    return torch.add(by_head(q * position), content, alpha=scale).transpose(1, 2).reshape(q.shape)


def _context(k: Tensor, v: Tensor) -> Tensor:
    """softmax(k)ᵀ v for (N, heads, tokens, d), normalising the small product instead of the keys."""
    dtype = k.dtype
    if dtype == torch.float16:  # A sum over 65,000 tokens would overflow.
        k, v = k.float(), v.float()
    tokens_first = k.transpose(1, 2)
    weights = (tokens_first - tokens_first.detach().amax(1, keepdim=True)).exp_()
    return (weights.permute(0, 2, 3, 1) @ v / weights.sum(1)[..., None]).to(dtype)
