"""Lets a fast path use a module's weights without calling the module."""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from ..errors import ConfigError

_GLOBAL_HOOKS = [
    getattr(nn.modules.module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]


def is_hooked(module: nn.Module) -> bool:
    own = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    return any(own) or any(_GLOBAL_HOOKS)


def is_plain_conv(module: nn.Module) -> bool:
    """Whether `ops.conv2d` of its weights does all that calling it would."""
    return type(module) is nn.Conv2d and not is_hooked(module) and _has_plain_geometry(module)


def is_fixed_norm(module: nn.Module) -> bool:
    """Whether it is a BatchNorm that only scales and shifts."""
    return is_local_norm(module) and not module.training


def is_local_norm(module: nn.Module) -> bool:
    """Whether it is a BatchNorm with weights and running statistics, which asks no other process."""
    if not (isinstance(module, _BatchNorm) and module.affine and module.running_mean is not None):
        return False
    forward: Any = type(module).forward
    return forward is _BatchNorm.forward or (forward is nn.SyncBatchNorm.forward and not module.training)


def weights_of(module: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of a module that only holds them."""
    if isinstance(module, nn.Conv2d) and not (_has_plain_geometry(module) and module.stride == (1, 1)):
        raise ConfigError(
            f"{module} has a changed kernel, stride, padding or dilation, which this network cannot follow."
        )
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, BasePruningMethod | SpectralNorm | WeightNorm):  # These compute the weight.
            hook(module, ())
    return module.weight, module.bias


def _has_plain_geometry(conv: nn.Conv2d) -> bool:
    reach, stride = conv.kernel_size[0] // 2, conv.stride
    is_square = isinstance(stride, tuple) and stride[0] == stride[1] and len(set(conv.kernel_size)) == 1
    return is_square and (conv.padding, conv.dilation, conv.padding_mode) == ((reach, reach), (1, 1), "zeros")
