"""Writes a module as ONNX with dynamic sizes, and checks the file with onnxruntime."""

import warnings
from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..atomic import replacing
from ..errors import MissingPackageError, UserError

_TRACED, _CHECKED = (1, 96, 128), (2, 141, 107)  # (batch, height, width)
_TOLERANCE = 1e-3  # Relative L2. Rounding can move a pixel to another of NLSA's buckets.


def export_onnx(module: nn.Module, channels: int, outputs: Sequence[str], out: Path) -> float:
    """`module` maps (N, channels, H, W) in [0, 1] to a tuple. Returns the error at another size than the traced."""
    try:
        import onnx  # noqa: F401
        import onnxruntime
    except ModuleNotFoundError as error:
        raise MissingPackageError(f"{error}. In the checkout, run: pip install '.[export]'") from None
    generator = torch.Generator().manual_seed(0)
    traced, checked = (torch.rand(n, channels, *size, generator=generator) for n, *size in (_TRACED, _CHECKED))
    with torch.no_grad():
        expected = module.eval()(checked)
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    for name, output in zip(outputs, expected, strict=True):
        axes[name] = {0: "batch", **({2: f"{name}_height", 3: f"{name}_width"} if output.dim() == 4 else {})}
    _make_pooling_exportable(module)
    # The tracing exporter is the one that both stacks have.
    options: dict[str, Any] = {"dynamo": False} if "dynamo" in signature(torch.onnx.export).parameters else {}
    options.update(input_names=["image"], output_names=list(outputs), dynamic_axes=axes, opset_version=16)
    with replacing(out) as part, torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They say that a trace may not hold at other sizes, which is checked next.
        try:
            torch.onnx.export(module, (traced,), str(part), **options)
            session = onnxruntime.InferenceSession(str(part), providers=["CPUExecutionProvider"])
            actual = session.run(None, {"image": checked.numpy()})
        except OSError:
            raise
        except Exception as cause:  # The exporter and the runtime each have errors of their own.
            raise UserError(f"This model cannot be exported at dynamic sizes: {str(cause)[:400]}") from cause
        difference = max(_difference(torch.from_numpy(a), e) for a, e in zip(actual, expected, strict=True))
        if not difference < _TOLERANCE:
            raise UserError(f"onnxruntime's result differs from PyTorch's by {difference:.1e}, so nothing was written.")
    return difference


def _difference(actual: Tensor, expected: Tensor) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    return float((actual - expected).norm() / expected.norm().clamp(min=1e-30))


def _make_pooling_exportable(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.AdaptiveAvgPool2d) and isinstance(child.output_size, int):
            setattr(module, name, _AdaptiveAverage(child.output_size))
        _make_pooling_exportable(child)


class _AdaptiveAverage(nn.Module):
    """AdaptiveAvgPool2d as two matrix products, since ONNX has no pooling whose windows depend on the input's size."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.bins = bins

    def forward(self, x: Tensor) -> Tensor:
        return self._averaging(x.shape[2]) @ x @ self._averaging(x.shape[3]).t()

    def _averaging(self, length: int) -> Tensor:
        index, position = torch.arange(self.bins)[:, None], torch.arange(length)
        inside = (((position + 1) * self.bins > index * length) & (position * self.bins < (index + 1) * length)).float()
        return inside / inside.sum(1, keepdim=True)
