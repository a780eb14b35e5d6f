"""`mpvit predict` for NLSN. It needs none of mmagic's models, which take seconds to import."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine import Config
from mmengine.device import get_device
from torch import Tensor

from ...checkpoints.loader import load_weights
from ...errors import ConfigError, DataError
from ...models.nlsn import NLSN
from ...pictures import Picture, read_picture, write_png
from .inference import Inference


def trained_network(cfg: Config, checkpoint: str, **changes: Any) -> NLSN:
    """The config's NLSN with the checkpoint's weights, on the best device, in evaluation mode."""
    options = {key: value for key, value in (cfg.model.get("generator") or {}).items() if key != "_scope_"}
    if options.pop("type", None) != "NLSN":
        raise ConfigError("This command needs a config whose model.generator is NLSN.")
    network = NLSN(**{**options, "init_cfg": None, **changes})
    load_weights(network, checkpoint)
    return network.to(get_device()).eval()


class Upscaler:
    """Keeps grey, alpha and 16 bits. Alpha is resized by bicubic interpolation."""

    def __init__(self, network: NLSN, inference: Inference) -> None:
        self.network, self.inference = network, inference

    def __call__(self, source: Path, target: Path) -> None:
        write_png(target.with_name(f"{target.name}.png"), self.upscale(read_picture(source), source))

    @torch.no_grad()
    def upscale(self, picture: Picture, name: object) -> Picture:
        scale, white = self.network.upscale_factor, np.iinfo(picture.colour.dtype).max
        height, width, channels = picture.colour.shape

        def restore(tile: Tensor) -> Tensor:
            tile = tile.to(self.network.mean.device).expand(-1, 3, -1, -1) / white
            restored = self.network(tile if self.network.in_channels == 3 else tile.mean(1, keepdim=True))
            if not restored.isfinite().all():
                raise DataError(f"The network's output for '{name}' is not finite. Its checkpoint may have diverged.")
            return (restored if channels == 3 else restored.mean(1, keepdim=True)).cpu()

        colour = np.empty((height * scale, width * scale, channels), picture.colour.dtype)
        pixels = torch.from_numpy(picture.colour.astype(np.uint8 if white == 255 else np.int32, copy=False))
        row = 0
        for band in self.inference.bands(restore, pixels.permute(2, 0, 1)[None], scale):
            colour[row : row + band.shape[2]] = band[0].permute(1, 2, 0).clamp(0, 1).mul_(white).round_().numpy()
            row += band.shape[2]
        if picture.alpha is None:
            return picture._replace(colour=colour)
        alpha = cv2.resize(picture.alpha, (width * scale, height * scale), interpolation=cv2.INTER_CUBIC)
        return picture._replace(colour=colour, alpha=alpha)
