"""Layer normalisation of each path's channels. Tokens are (N, H, W, paths, C); weight and bias are (paths · C)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .modes import is_traced, may_overwrite
from .thread_products import column_sums

EPS = 1e-6


def path_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """y[..., p, :] = F.layer_norm(x[..., p, :], C, weight[p], bias[p])"""
    unit = F.layer_norm(x, (int(x.shape[4]),), *_identity(x), EPS)
    return scaled(unit, weight, bias, unit if may_overwrite(unit, weight, bias) else None)


def standardised(x: Tensor) -> tuple[Tensor, Tensor]:
    """The norm's first step, and 1 / each token's standard deviation. Backward needs only these, not `x`."""
    unit, _, gain = torch.native_layer_norm(x, x.shape[4:], *_identity(x), EPS)
    return unit, gain


def scaled(unit: Tensor, weight: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
    """The norm's second step."""
    shape = int(unit.shape[3]), int(unit.shape[4])
    return torch.addcmul(bias.view(shape), unit, weight.view(shape), out=out)


def path_norm_gradients(
    grad: Tensor, unit: Tensor, gain: Tensor, weight: Tensor, residual: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of x (added to `residual`), weight and bias. It overwrites `grad`."""
    grad_weight, grad_bias = column_sums(unit * grad), column_sums(grad)
    operands = (
        grad.mul_(weight.view(unit.shape[3:])),
        unit,
        unit.shape[4:],
        torch.zeros_like(gain),
        torch.ones_like(gain),
    )
    centred = torch.ops.aten.native_layer_norm_backward(*operands, None, None, [True, False, False])[0]
    grad_x = torch.addcmul(residual, centred, gain.to(unit.dtype), out=centred if out is None else out)
    return grad_x, grad_weight, grad_bias


def _identity(x: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """A weight and bias that change nothing. A CPU's layer norm takes twice as long without them."""
    if is_traced() or not x.is_cpu or x.dtype != torch.float32:
        return None, None
    return torch.from_numpy(np.ones(x.shape[4], np.float32)), torch.from_numpy(np.zeros(x.shape[4], np.float32))
