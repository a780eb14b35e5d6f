"""Steps that backward runs again, rather than keep their results. Tokens are (N, H, W, paths, channels)."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .modes import is_traced, may_overwrite

Pullback = Callable[[Tensor], Sequence[Tensor | None]]  # The result's gradient, which it may overwrite -> the inputs'.


class Repeatable:
    """A deterministic function that takes every tensor it needs as an argument."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function

    def repeat(self, inputs: Sequence[Tensor], wanted: Sequence[bool]) -> tuple[Tensor, Pullback]:
        leaves = [tensor.detach().requires_grad_(wants) for tensor, wants in zip(inputs, wanted, strict=True)]
        with torch.enable_grad():
            result = self.function(*leaves)

        def pullback(grad: Tensor) -> list[Tensor | None]:
            grads = iter(torch.autograd.grad(result, [leaf for leaf in leaves if leaf.requires_grad], grad))
            return [next(grads) if wants else None for wants in wanted]

        return result, pullback


class Gelu(Repeatable):
    def __init__(self) -> None:
        super().__init__(F.gelu)

    def repeat(self, inputs: Sequence[Tensor], wanted: Sequence[bool]) -> tuple[Tensor, Pullback]:
        (x,) = inputs
        return F.gelu(x), lambda grad: [torch.ops.aten.gelu_backward(grad, x)]


class PathNorm(Repeatable):
    """Layer normalisation of each path's channels, of (x, weight, bias). The last two are (paths · channels)."""

    def __init__(self, eps: float) -> None:
        super().__init__(self._normalise)
        self.eps = eps

    def _normalise(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y = F.layer_norm(x, (int(x.shape[4]),), *_identity(x), self.eps)
        return _scaled(y, weight, bias, y if may_overwrite(y, weight, bias) else None)

    def repeat(self, inputs: Sequence[Tensor], wanted: Sequence[bool]) -> tuple[Tensor, Pullback]:
        x, weight, bias = inputs
        y, *moments = torch.native_layer_norm(x, x.shape[4:], *_identity(x), self.eps)

        def pullback(grad: Tensor) -> list[Tensor | None]:
            grad_weight, grad_bias = (terms.sum((0, 1, 2)).flatten() for terms in (y.mul_(grad), grad))
            operands = grad.mul_(weight.view(x.shape[3:])), x, x.shape[4:], *moments, None, None
            return [
                torch.ops.aten.native_layer_norm_backward(*operands, [True, False, False])[0],
                grad_weight,
                grad_bias,
            ]

        return _scaled(y, weight, bias), pullback


def _scaled(y: Tensor, weight: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
    shape = int(y.shape[3]), int(y.shape[4])
    return torch.addcmul(bias.view(shape), y, weight.view(shape), out=out)


def _identity(x: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """A weight and bias that change nothing. A CPU's layer norm takes twice as long without them."""
    if is_traced() or not x.is_cpu or x.dtype != torch.float32:
        return None, None
    return torch.from_numpy(np.ones(x.shape[4], np.float32)), torch.from_numpy(np.zeros(x.shape[4], np.float32))
