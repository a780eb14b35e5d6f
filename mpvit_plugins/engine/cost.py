"""Counts a model's parameters, arithmetic and memory traffic, by the operators that it runs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import BaseTorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten
from torch.utils.weak import WeakIdKeyDictionary

# Operator -> the place of its first factor among its arguments.
_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "addmm_": 1, "baddbmm": 1, "baddbmm_": 1}


class Cost(NamedTuple):
    parameters: int
    macs: int  # Multiply-accumulates of convolutions, matrix products and attention.
    cio: int  # Elements that those operators read and write, weights aside.


def measure(model: nn.Module, *inputs: Any) -> Cost:
    """The cost of `model(*inputs)` in evaluation mode. The model is left as it was."""
    modes = {module: module.training for module in model.modules()}
    counter = _Counter([*model.parameters(), *model.buffers()])
    onednn = torch._C._get_mkldnn_enabled()
    try:
        model.eval()
        # Fused operators hide their arithmetic. Any function mode keeps nn.MultiheadAttention from using its own.
        torch._C._set_mkldnn_enabled(False)
        with torch.no_grad(), BaseTorchFunctionMode(), counter:
            model(*inputs)
    finally:
        torch._C._set_mkldnn_enabled(onednn)
        for module, mode in modes.items():
            module.training = mode
    return Cost(sum(parameter.numel() for parameter in model.parameters()), counter.macs, counter.cio)


class _Counter(TorchDispatchMode):
    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__()
        self.macs = self.cio = 0
        self.weights = WeakIdKeyDictionary()  # Includes whatever is computed from weights alone.
        self.weights.update((weight, True) for weight in weights)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        inputs, outputs = _tensors((args, kwargs)), _tensors(result)
        if inputs and all(tensor in self.weights for tensor in inputs):
            self.weights.update((tensor, True) for tensor in outputs)
        elif work := _work(func.overloadpacket.__name__, args, outputs):
            macs, read = work
            self.macs += macs
            self.cio += outputs[0].numel() + sum(tensor.numel() for tensor in read if tensor not in self.weights)
        return result


def _work(name: str, args: Any, outputs: list[Tensor]) -> tuple[int, list[Tensor]] | None:
    """An operator's multiply-accumulates and the operands that it reads, if it is one that counts."""
    if name == "convolution":
        x, kernel, transposed = args[0], args[1], args[6]
        return (x if transposed else outputs[0]).numel() * kernel.shape[1:].numel(), [x]
    if name in _PRODUCTS:
        left, right = args[_PRODUCTS[name] :][:2]
        return outputs[0].numel() * left.shape[-1], [left, right]
    if name.startswith("_scaled_dot_product"):
        query, key, value = args[:3]
        return (query.numel() + outputs[0].numel()) * key.shape[-2], [query, key, value]
    return None


def _tensors(nested: Any) -> list[Tensor]:
    return [leaf for leaf in tree_flatten(nested)[0] if isinstance(leaf, Tensor)]
