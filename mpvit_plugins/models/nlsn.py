"""NLSN: Image Super-Resolution with Non-Local Sparse Attention (Mei, Fan and Zhou, CVPR 2021)."""

from collections.abc import Collection, Mapping
from math import isqrt, prod
from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint_sequential

from ..checkpoints import nlsn as authors
from ..checkpoints.network import Network
from ..errors import ConfigError, DataError
from ..layers.nlsa import NonLocalSparseAttention, require_counts, runs_one_by_one
from ..layers.scaled_residual import ScaledResidualBlock
from ..layers.weights import weights_of
from ..ops.conv import conv2d
from ..ops.layout import in_layout
from ..ops.modes import is_traced
from ..ops.upsampling import upsample

SHUFFLES = {1: (), 2: (2,), 3: (3,), 4: (2, 2)}  # upscale_factor -> the factors of its pixel shuffles
BLOCKS_PER_ATTENTION = 8


@MODELS.register_module()
class NLSN(Network):
    """Maps RGB in [0, 1] to the same, `upscale_factor` times as large. `attention` is 'sparse', 'dense' or None."""

    marker = "body_end.weight"
    foreign_formats = (authors.FORMAT,)
    mean: Tensor

    def __init__(
        self,
        upscale_factor: int = 4,
        mid_channels: int = 256,
        num_blocks: int = 32,
        res_scale: float = 0.1,
        num_hashes: int = 4,
        chunk_size: int = 144,
        attention: str | None = "sparse",
        in_channels: int = 3,
        with_cp: bool = False,
        init_cfg: dict[str, Any] | list[dict[str, Any]] | None = None,
        **leftovers: Any,
    ) -> None:
        super().__init__(init_cfg, leftovers)
        require_counts(upscale_factor=upscale_factor, mid_channels=mid_channels, num_blocks=num_blocks)
        require_counts(in_channels=in_channels, chunk_size=chunk_size)
        if upscale_factor not in SHUFFLES:
            raise ConfigError(f"upscale_factor={upscale_factor} must be 1, 2, 3 or 4.")
        if attention not in ("sparse", "dense", "none", None):
            raise ConfigError(f"attention={attention!r} must be 'sparse', 'dense' or None.")
        self.upscale_factor, self.in_channels, self.with_cp = upscale_factor, in_channels, with_cp
        mean = authors.RGB_MEAN if in_channels == 3 else [sum(authors.RGB_MEAN) / 3] * in_channels
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.head = nn.Conv2d(in_channels, mid_channels, 3, padding=1)
        self.blocks = nn.ModuleList(ScaledResidualBlock(mid_channels, res_scale) for _ in range(num_blocks))
        self.body_end = nn.Conv2d(mid_channels, mid_channels, 3, padding=1)
        self.upsampler = nn.ModuleList(
            nn.Conv2d(mid_channels, mid_channels * factor**2, 3, padding=1) for factor in SHUFFLES[upscale_factor]
        )
        self.tail = nn.Conv2d(mid_channels, in_channels, 3, padding=1)
        chunk = chunk_size if attention == "sparse" else None
        self.attentions = nn.ModuleList(
            NonLocalSparseAttention(mid_channels, num_hashes, chunk, res_scale=res_scale, seed=index)
            for index in range(1 + num_blocks // BLOCKS_PER_ATTENTION if attention in ("sparse", "dense") else 0)
        )

    def forward(self, x: Tensor) -> Tensor:
        if not is_traced() and (x.dim() != 4 or x.shape[1] != self.in_channels or not x.is_floating_point()):
            raise DataError(f"NLSN takes (N, {self.in_channels}, H, W) in [0, 1], not {x.dtype} {tuple(x.shape)}.")
        if runs_one_by_one(self, x):
            return torch.cat([self._restore(image) for image in x.split(1)])
        return self._restore(x)

    def _restore(self, x: Tensor) -> Tensor:
        skip = conv2d(in_layout(x - self.mean, torch.channels_last), *weights_of(self.head))
        x = conv2d(self._body(skip), *weights_of(self.body_end)).add_(skip)
        x = upsample(x, [weights_of(conv) for conv in self.upsampler], weights_of(self.tail))
        return (x + self.mean).contiguous()

    def _body(self, x: Tensor) -> Tensor:
        layers = list(self.blocks)
        for index, attention in enumerate(self.attentions):
            layers.insert(index * (BLOCKS_PER_ATTENTION + 1), attention)
        if self.with_cp and torch.is_grad_enabled():
            return checkpoint_sequential(layers, isqrt(len(layers) - 1) + 1, x, use_reentrant=False)
        for layer in layers:
            x = layer(x)
        return x

    def renewable_keys(self, tensors: Mapping[str, Tensor]) -> Collection[str]:
        """A start from another scale keeps each tensor of the upsampler whose shape matches."""
        ours, theirs = (
            {(key, tensor.shape) for key, tensor in state.items() if key.startswith("upsampler.")}
            for state in (self.state_dict(), tensors)
        )
        return {key for key, _ in ours ^ theirs}

    def describe_file(self, tensors: Mapping[str, Tensor]) -> str:
        ours, theirs = _architecture(self.state_dict()), _architecture(tensors)
        differing = [f"{name}={value!r}" for name, value in theirs.items() if value != ours[name]]
        if not differing:
            return ""
        start = ", or start training from it with --pretrained" if differing[0].startswith("upscale_factor") else ""
        return f"The file holds {', '.join(differing)}: use a config that says so{start}."

    def missing_file_advice(self) -> list[str]:
        if self.upscale_factor == 2:
            return []
        return ["train configs/nlsn/nlsn_x2.py first, or put the authors' model_x2.pt there"]


def _architecture(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    shuffles = [tensors[key] for key in ("upsampler.0.weight", "upsampler.1.weight") if key in tensors]
    return {
        "mid_channels": len(tensors.get("body_end.bias", ())),
        "num_blocks": sum(key.endswith(".first.weight") for key in tensors),
        "attention": "sparse" if "attentions.0.query.weight" in tensors else None,
        "upscale_factor": isqrt(prod(len(weight) // weight.shape[1] for weight in shuffles)),
    }
