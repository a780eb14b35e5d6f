"""Lopsided products and sums on a CPU, with one whole part for each thread.

PyTorch's sums and, on AMD's CPUs, its products would have each thread read what the others have just written.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .cpu import IS_AMD

_FEWEST_ROWS = 256  # For a thread.


def summed_over_rows(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """aᵀ b"""
    parts = _row_parts(len(a), min(a.shape[1], b.shape[1])) if IS_AMD else 1
    if parts == 1:
        return torch.mm(a.T, b, out=out)
    rows = len(a) // parts * parts
    products = torch.bmm(a[:rows].unflatten(0, (parts, -1)).mT, b[:rows].unflatten(0, (parts, -1)))
    total = torch.sum(products, 0, out=out)
    return total if rows == len(a) else total.addmm_(a[rows:].T, b[rows:])


def column_sums(tokens: Tensor) -> Tensor:
    """tokens.sum((0, 1, 2)).flatten()"""
    rows = tokens.shape[:3].numel()
    parts = _row_parts(rows, 0) if tokens.is_cpu and tokens.dtype == torch.float32 and tokens.is_contiguous() else 1
    if parts == 1:
        return tokens.sum((0, 1, 2)).flatten()
    even, rest = tokens.view(rows, -1).tensor_split([rows // parts * parts])
    total = even.unflatten(0, (parts, -1)).sum(1).sum(0)
    return total.add_(rest.sum(0)) if len(rest) else total


def linear_by_rows(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """F.linear(x, weight, bias) for a contiguous `x`, such that autograd divides the weight's gradient too."""
    rows = x.shape[:-1].numel()
    parts = _row_parts(rows, min(weight.shape)) if IS_AMD else 1
    if parts == 1 or rows % parts:
        return F.linear(x, weight, bias)
    operands = x.view(parts, -1, x.shape[-1]), weight.T.expand(parts, -1, -1)
    y = torch.bmm(*operands) if bias is None else torch.baddbmm(bias, *operands)
    return y.view(*x.shape[:-1], -1)


def linear_by_outputs(x: Tensor, weight: Tensor) -> Tensor:
    """x weightᵀ, for an `x` of few rows."""
    parts = torch.get_num_threads()
    if len(weight) % parts:
        return F.linear(x, weight)
    return torch.bmm(x.expand(parts, -1, -1), weight.unflatten(0, (parts, -1)).mT).transpose(0, 1).flatten(1)


def _row_parts(rows: int, width: int) -> int:
    threads = torch.get_num_threads()
    return threads if rows >= threads * max(2 * width, _FEWEST_ROWS) else 1
