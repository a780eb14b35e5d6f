"""A config's model as a plain function of RGB pictures in [0, 1], for export."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoints.loader import load_weights
from ..errors import ConfigError
from .toolbox import Toolbox


def exportable(toolbox: Toolbox, checkpoint: str, backbone_only: bool) -> tuple[nn.Module, int, list[str]]:
    """(the module with the checkpoint's weights, its input channels, its outputs' names)"""
    cfg = toolbox.cfg
    channels = (cfg.model.get(toolbox.network_key) or {}).get("in_channels", 3)
    if toolbox.network_key == "generator":
        from .magic.upscaler import trained_network

        return _Wrapped(trained_network(cfg, checkpoint).cpu(), _call, None), channels, ["restored"]
    if not backbone_only and cfg.model.type not in _WHOLE:
        raise ConfigError(
            f"A whole {cfg.model.type} cannot be exported, only classifiers, segmenters and NLSN: its boxes and NMS "
            "depend on the data. Add --backbone to export its backbone."
        )
    model = toolbox.build_model()
    if not backbone_only:
        load_weights(model, checkpoint)
        return _Wrapped(model, _WHOLE[cfg.model.type], model.data_preprocessor), channels, ["logits"]
    ours = hasattr(model.backbone, "out_strides")
    load_weights(model.backbone, checkpoint, prefix=None if ours else "backbone")
    count = len(model.backbone(torch.zeros(1, channels, 64, 64)))
    names = [f"stride{stride}" for stride in model.backbone.out_strides] if ours else [f"map{i}" for i in range(count)]
    return _Wrapped(model.backbone, _call, model.data_preprocessor), channels, names


def _call(model: Any, x: Tensor) -> Any:
    return model(x)


def _segment(model: Any, x: Tensor) -> Tensor:
    logits = model.decode_head(model.extract_feat(x))
    return F.interpolate(logits, x.shape[2:], mode="bilinear", align_corners=model.decode_head.align_corners)


_WHOLE: dict[str, Callable[[Any, Tensor], Any]] = {"ImageClassifier": _call, "EncoderDecoder": _segment}


class _Wrapped(nn.Module):
    def __init__(self, model: nn.Module, run: Callable[[Any, Tensor], Any], preprocessor: Any) -> None:
        super().__init__()
        self.model, self.run, self.preprocessor = model, run, preprocessor

    def forward(self, image: Tensor) -> Sequence[Tensor]:
        result = self.run(self.model, image if self.preprocessor is None else self._normalised(image * 255))
        return (result,) if isinstance(result, Tensor) else tuple(result)

    def _normalised(self, x: Tensor) -> Tensor:
        # Pipelines read BGR. Each toolbox has its own name for turning that into RGB.
        if not any(
            getattr(self.preprocessor, name, False) for name in ("to_rgb", "channel_conversion", "_channel_conversion")
        ):
            x = x.flip(1)
        return (x - self.preprocessor.mean) / self.preprocessor.std if hasattr(self.preprocessor, "mean") else x
