"""MPViT's attention, whose cost is linear in the number of tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .depthwise_conv import REACH, depthwise_conv2d
from .modes import may_overwrite
from .path_linear import to_map, to_tokens


def factorized_attention(bands: Sequence[Tensor], kernel: Tensor, bias: Tensor, heads: int) -> Tensor:
    """d^-0.5 · q (softmax(k)ᵀ v) + q ⊙ depthwise(v), for each path and head, with the softmax over tokens.

    `bands` is qkv, (N, H, W, paths, 3 · C), whole or cut into bands of at least `REACH` rows. `kernel` is
    (paths · C, 1, 7, 7), and the result is (N, H, W, paths, C).
    """
    paths, channels = int(bands[0].shape[3]), int(bands[0].shape[4]) // 3
    size = channels // heads
    queries, keys, values = zip(*(qkv.reshape(*qkv.shape[:4], 3, channels).unbind(4) for qkv in bands), strict=True)
    keys = tuple(k.reshape(k.shape[0], k.shape[1] * k.shape[2], paths, heads, size) for k in keys)
    values = tuple(v.contiguous() for v in values)

    def by_head(tokens: Tensor) -> Tensor:
        n, height, width = tokens.shape[:3]
        return tokens.view(n, height * width, paths * heads, size).transpose(1, 2)

    context = _joined_context([_context(k, by_head(v)) for k, v in zip(keys, values, strict=True)], keys)
    results = []
    for index, q in enumerate(queries):
        q = q.contiguous()
        position = _position(values, index, kernel, bias)
        in_place = may_overwrite(q, position) and position.is_contiguous()
        position = by_head(torch.mul(q, position, out=position if in_place else None))
        result = torch.add(position, by_head(q) @ context, alpha=size**-0.5, out=position if in_place else None)
        results.append(result.transpose(1, 2).reshape(q.shape))
    return results[0] if len(results) == 1 else torch.cat(results, 1)


def _context(k: Tensor, v: Tensor) -> Tensor:
    """softmax(k)ᵀ v, for k (N, tokens, paths, heads, d) and v (N, paths · heads, tokens, d)."""
    dtype = k.dtype
    if dtype == torch.float16:  # One token's share of a large picture is too small for it.
        k, v = k.float(), v.float()
    # A CPU vectorises across the channels. CUDA spreads a softmax over many threads only along the last axis.
    tokens_last = (0, 2, 3, 4, 1)
    weights = k.softmax(1).permute(tokens_last) if k.device.type == "cpu" else k.permute(tokens_last).softmax(-1)
    return (weights.flatten(1, 2) @ v).to(dtype)


def _joined_context(contexts: Sequence[Tensor], keys: Sequence[Tensor]) -> Tensor:
    """Weighs each band's context by its share of the softmax's denominator."""
    if len(contexts) == 1:
        return contexts[0]
    wide = torch.promote_types(keys[0].dtype, torch.float32)
    shares = torch.stack([k.to(wide).logsumexp(1) for k in keys]).softmax(0).flatten(2, 3)
    return (torch.stack(list(contexts)) * shares[..., None]).sum(0).to(keys[0].dtype)


def _position(values: Sequence[Tensor], index: int, kernel: Tensor, bias: Tensor) -> Tensor:
    """One band of depthwise(v)."""
    v = values[index]
    if len(values) == 1:
        return to_tokens(depthwise_conv2d(to_map(v), kernel, bias), int(v.shape[3]))
    above = [values[index - 1][:, -REACH:]] if index else []
    below = [band[:, :REACH] for band in values[index + 1 : index + 2]]
    return _position([torch.cat([*above, v, *below], 1)], 0, kernel, bias).narrow(1, REACH * len(above), v.shape[1])
