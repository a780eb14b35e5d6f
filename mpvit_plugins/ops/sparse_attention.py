"""Attention among pixels that hash to nearby buckets, streamed so that no pass holds all the scores."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .batched_product import batched_product
from .cpu import IS_AMD
from .modes import is_traced, needs_grad, require_first_order, without_autocast

MAX_BUCKETS = 128
_SHORTEST_KEY = 5e-5
_CPU_SCORES = 2**19 if IS_AMD else 2**20


def sparse_attention(query: Tensor, value: Tensor, rotations: Tensor, chunk: int) -> Tensor:
    """softmax(query · normalize(query)) · value, over each pixel's own and two adjacent chunks in all rounds.

    `query` is (N, L, D), `value` (N, L, C) and `rotations` (D, rounds, MAX_BUCKETS / 2).
    """
    if not is_traced() and query.shape[1] <= chunk:  # Each round sees only the lone chunk.
        return dense_attention(query, value)
    with without_autocast(query):
        order = hash_order(query.detach(), rotations, chunk)
        if is_traced():
            return _gathered(*_queries_and_keys(query), value, order, chunk)
        return _Streamed.apply(*_queries_and_keys(query), value, order, chunk).to(value.dtype)


def dense_attention(query: Tensor, value: Tensor) -> Tensor:
    """softmax(query · normalize(query)) · value over all pixels, in memory linear in their number."""

    def attend(rows: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return batched_product(batched_product(rows, key.transpose(1, 2)).softmax(-1).to(value.dtype), value)

    with without_autocast(query):
        query, key = _queries_and_keys(query)
        step = 0 if is_traced() else max(64, _scores_at_once(query) // max(1, query.shape[0] * query.shape[1]))
        if not step or step >= query.shape[1]:
            return attend(query, key, value)
        result = torch.empty_like(value)
        for start in range(0, query.shape[1], step):
            block = query[:, start : start + step], key, value
            keep_none = needs_grad(query, value)
            result[:, start : start + step] = (
                checkpoint(attend, *block, use_reentrant=False) if keep_none else attend(*block)
            )
        return result


def hash_order(query: Tensor, rotations: Tensor, chunk: int) -> Tensor:
    """(rounds, N, L): the pixels sorted by their bucket, argmax([z, -z]) with z = query · rotation, ties by index."""
    size = query.shape[1]
    half = _smaller((size // _smaller(size, chunk) + 1) // 2, MAX_BUCKETS // 2)
    query = query.to(_wide(query))
    rotations = rotations[..., :half].to(query.dtype)
    if is_traced():  # ONNX has no stable sort, so make the keys unique.
        return (_buckets(query, rotations) * size + torch.arange(size, device=query.device)).argsort(-1)
    step = max(_scores_at_once(query) // max(len(query) * rotations[0].numel(), 1), 1)
    buckets = torch.cat([_buckets(part, rotations) for part in query.split(step, 1)], 2)
    return buckets.to(torch.uint8).contiguous().argsort(dim=-1, stable=True)


def _buckets(query: Tensor, rotations: Tensor) -> Tensor:
    z = (query @ rotations.flatten(1)).reshape(query.shape[0], query.shape[1], rotations.shape[1], rotations.shape[2])
    axis = z.abs().max(-1, keepdim=True).indices
    return (axis + (z.gather(-1, axis) < 0) * rotations.shape[2])[..., 0].permute(2, 0, 1)


def _smaller(a: Any, b: Any) -> Any:
    """`min` without a comparison, which a tracer would freeze."""
    return (a + b - abs(a - b)) // 2


def _wide(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def _queries_and_keys(query: Tensor) -> tuple[Tensor, Tensor]:
    dtype = torch.float32 if query.dtype == torch.float16 else query.dtype  # Scores can overflow float16.
    return query.to(dtype), F.normalize(query.to(_wide(query)), dim=-1, eps=_SHORTEST_KEY).to(dtype)


def _scores_at_once(x: Tensor) -> int:
    """A CPU wants blocks that stay in its cache, and an accelerator wants few launches."""
    return _CPU_SCORES if x.device.type == "cpu" else 2**25


def _ring(order: Tensor, chunk: Any) -> Tensor:
    """Fills the last chunk with repeats, and puts the last chunk before the first and the first after the last."""
    size = order.shape[2]
    filled = torch.cat([order, order[..., size - (chunk - size % chunk) % chunk :]], 2)
    return torch.cat([filled[..., filled.shape[2] - chunk :], filled, filled[..., :chunk]], 2)


class _Block(NamedTuple):
    """Consecutive chunks of one round. Its queries are all but the first and the last chunk."""

    rows: Tensor  # Indices into the batch's pixels, of the keys.
    query_rows: Tensor
    queries: Tensor  # (chunks, chunk, D)
    keys: Tensor  # (chunks, 3 · chunk, D), a view
    values: Tensor  # (chunks, 3 · chunk, C), a view
    attention: Tensor  # (chunks, chunk, 3 · chunk), summing to 1 in this round
    mass: Tensor  # (chunks, chunk, 1): the round's sum of exp(score - own score), or 0 for a repeated query


def _blocks(query: Tensor, key: Tensor, value: Tensor, order: Tensor, chunk: int) -> Iterator[_Block]:
    images, size = query.shape[:2]
    query, key, value = (tensor.flatten(0, 1) for tensor in (query, key, value))
    rings = _ring(order + size * torch.arange(images, device=order.device)[:, None], chunk)
    counts = F.pad(query.new_ones(images, size, dtype=_wide(query)), (chunk, rings.shape[2] - size - chunk)).flatten()
    spans = _spans(images, rings.shape[2] // chunk, max(1, _scores_at_once(query) // (3 * chunk**2)))
    for ring in rings.flatten(1):
        for first, last in spans:
            rows = ring[first * chunk : last * chunk]
            queries = query.index_select(0, rows[chunk:-chunk]).unflatten(0, (-1, chunk))
            keys, values = (tensor.index_select(0, rows).unfold(0, 3 * chunk, chunk).mT for tensor in (key, value))
            attention = batched_product(queries, keys.mT).softmax(-1)
            # A pixel's own score is its largest and the same in every round, so it can be the common reference.
            # Its share is at least 1 / (3 · chunk): the clamp only acts where rounding has swamped the scores.
            own = attention.diagonal(chunk, 1, 2).clamp(min=1 / (12 * chunk))
            mass = counts[(first + 1) * chunk : (last - 1) * chunk].view_as(own) / own
            yield _Block(rows, rows[chunk:-chunk], queries, keys, values, attention, mass[..., None])
            del attention, keys, values  # The next block can then have their memory.


def _spans(images: int, ring: int, step: int) -> list[tuple[int, int]]:
    """Ranges of chunks with about `step` query chunks each: several whole rings, or parts of one."""
    end = images * ring
    if step >= ring:
        stride = step // ring * ring
        return [(first, min(first + stride, end)) for first in range(0, end, stride)]
    return [
        (start + first, start + min(first + step + 2, ring))
        for start in range(0, end, ring)
        for first in range(0, ring - 2, step)
    ]


class _Streamed(torch.autograd.Function):
    """All rounds add into one numerator and denominator. Backward computes the scores again."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, order: Tensor, chunk: int) -> Tensor:
        result = value.new_zeros(value.shape, dtype=_wide(value))
        total = result.new_zeros(value.shape[0] * value.shape[1])
        for block in _blocks(query, key, value, order, chunk):
            mixed = batched_product(block.attention.to(value.dtype), block.values).to(result.dtype).mul_(block.mass)
            result.flatten(0, 1).index_add_(0, block.query_rows, mixed.flatten(0, 1))
            total.index_add_(0, block.query_rows, block.mass.flatten())
            del block, mixed
        result /= total.view(*value.shape[:2], 1)
        ctx.chunk = chunk
        ctx.save_for_backward(query, key, value, order, result, total)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order("NLSA")
        query, key, value, order, result, total = ctx.saved_tensors
        grad = grad.flatten(0, 1) / total[:, None]
        expected = (grad * result.flatten(0, 1)).sum(1, keepdim=True)
        d_query, d_key, d_value = (grad.new_zeros(len(grad), tensor.shape[2]) for tensor in (query, key, value))
        with without_autocast(grad):
            for block in _blocks(query, key, value, order, ctx.chunk):
                d_mixed, d_expected = (
                    tensor.index_select(0, block.query_rows).unflatten(0, (-1, ctx.chunk)).mul_(block.mass)
                    for tensor in (grad, expected)
                )
                d_mixed = d_mixed.to(value.dtype)
                d_scores = (
                    batched_product(d_mixed, block.values.mT).to(query.dtype).sub_(d_expected).mul_(block.attention)
                )
                d_query.index_add_(
                    0, block.query_rows, batched_product(d_scores, block.keys).flatten(0, 1).to(grad.dtype)
                )
                _add_windows(d_key, block.rows, batched_product(d_scores.mT, block.queries))
                _add_windows(d_value, block.rows, batched_product(block.attention.to(value.dtype).mT, d_mixed))
        return d_query.view_as(query), d_key.view_as(key), d_value.view_as(value), None, None


def _add_windows(target: Tensor, rows: Tensor, windows: Tensor) -> None:
    """The transpose of gathering `rows` and unfolding them into overlapping windows of three chunks."""
    before, own, after = windows.chunk(3, 1)
    chunks = target.new_zeros(len(own) + 2, *own.shape[1:])
    chunks[:-2].add_(before)
    chunks[1:-1].add_(own)
    chunks[2:].add_(after)
    target.index_add_(0, rows, chunks.flatten(0, 1))


def _gathered(query: Tensor, key: Tensor, value: Tensor, order: Tensor, chunk: Any) -> Tensor:
    """The same result with no loop or branch on the size, for exporters and compilers."""
    images, size = query.shape[:2]
    chunk = _smaller(size, chunk)  # A lone chunk seen three times is dense attention.
    offsets = size * torch.arange(images, device=order.device)[:, None]

    def take(tensor: Tensor, rows: Tensor) -> Tensor:
        return tensor.flatten(0, 1)[rows]

    mixed, masses = [], []
    for ring, places in zip(_ring(order + offsets, chunk).unbind(0), order.argsort(-1).unbind(0), strict=True):
        chunks = ring.reshape(images, -1, chunk)
        windows = torch.cat([chunks[:, :-2], chunks[:, 1:-1], chunks[:, 2:]], 2)
        scores = take(query, chunks[:, 1:-1]) @ take(key, windows).transpose(2, 3)
        attention = scores.softmax(-1)
        back = places + (ring.shape[1] - 2 * chunk) * (offsets // size)
        mixed.append(take((attention.to(value.dtype) @ take(value, windows)).flatten(1, 2), back))
        masses.append(take((scores.amax(-1) - attention.amax(-1).log()).flatten(1, 2), back))  # logsumexp
    return (torch.stack(mixed) * torch.stack(masses).softmax(0)[..., None].to(value.dtype)).sum(0)
