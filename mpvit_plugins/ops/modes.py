"""Questions about how PyTorch is running the current call."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

_is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling  # Public since 2.3.


def is_traced() -> bool:
    """Whether a compiler or exporter is recording, and so needs plain operators."""
    return _is_compiling() or torch.jit.is_tracing()


def is_transformed() -> bool:
    """Whether forward-mode differentiation or `torch.func` is at work."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def is_single(grad: Tensor) -> bool:
    """Whether this is one gradient, not the batch of them in a vectorised Jacobian."""
    return torch._C._has_storage(grad)


def needs_grad(*tensors: Tensor | None) -> bool:
    if forward_ad._current_level >= 0:  # Any tensor may have a tangent, which oneDNN's operators would drop.
        return True
    if not torch.is_grad_enabled():
        return False
    wanted = any(tensor is not None and tensor.requires_grad for tensor in tensors)
    return wanted or (not is_traced() and is_transformed())  # `torch.func`'s wrappers hide `requires_grad`.


def may_overwrite(*tensors: Tensor) -> bool:
    """Whether a step on these can write into its own temporaries, which saves a CPU from faulting in new pages."""
    return not (is_traced() or is_transformed() or needs_grad(*tensors))


def differentiates_by_hand(*tensors: Tensor) -> bool:
    """Whether a step on these needs gradients and may use its own backward pass."""
    return needs_grad(*tensors) and not (is_traced() or is_transformed())


def require_first_order(name: str) -> None:
    """Starts a backward pass that has no gradient itself. `once_differentiable` lets `autograd.grad` miss that."""
    if torch.is_grad_enabled():
        raise RuntimeError(f"{name}'s backward pass cannot be differentiated again, so create_graph=True is refused.")


def is_autocasting(x: Tensor) -> bool:
    if x.device.type != "cpu":
        return torch.is_autocast_enabled()
    return torch.is_autocast_enabled("cpu") if _AUTOCAST_TAKES_DEVICE else torch.is_autocast_cpu_enabled()


def without_autocast(x: Tensor) -> torch.autocast:
    """A context in which operators keep their inputs' dtype."""
    return torch.autocast("cpu" if x.is_meta else x.device.type, enabled=False)


_AUTOCAST_TAKES_DEVICE = torch.__version__ >= "2.4"
