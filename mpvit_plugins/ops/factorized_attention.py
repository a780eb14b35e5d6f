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
    q, k, v = qkv.reshape(n, height, width, paths, 3, channels).unbind(4)
    q, v = q.contiguous(), v.contiguous()

    def by_head(tokens: Tensor) -> Tensor:
        return tokens.view(n, height * width, paths * heads, channels // heads).transpose(1, 2)

    position = to_tokens(conv2d(to_map(v), kernel, bias, groups=paths * channels), paths)
    keys = k.reshape(n, height * width, paths, heads, channels // heads)
    content = by_head(q) @ _context(keys, by_head(v))
    scale = (channels // heads) ** -0.5
    return torch.add(by_head(q * position), content, alpha=scale).transpose(1, 2).reshape(q.shape)


def _context(k: Tensor, v: Tensor) -> Tensor:
    """softmax(k)ᵀ v, for k (N, tokens, paths, heads, d) and v (N, paths · heads, tokens, d)."""
    dtype = k.dtype
    if dtype == torch.float16:  # One token's share of a large picture is too small for it.
        k, v = k.float(), v.float()
    # A CPU vectorises across the channels. CUDA spreads a softmax over many threads only along the last axis.
    tokens_last = (0, 2, 3, 4, 1)
    weights = k.softmax(1).permute(tokens_last) if k.device.type == "cpu" else k.permute(tokens_last).softmax(-1)
    return (weights.flatten(1, 2) @ v).to(dtype)
