"""Pairs of a degraded picture and its original: random patches for training, whole pictures for scoring."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from ...errors import ConfigError, DataError
from .cache import DecodedPairs
from .pairs import ROOT_ITSELF, require_set, with_noise


class RestorationDataset(BaseDataset):
    """The first set among `names` that `data_root` holds, as `img` and `gt` in RGB for the pipeline.

    `patch_size` (LR pixels) gives randomly flipped and turned patches, from a cache of decoded pictures.
    `noise_sigma` (of 255) adds Gaussian noise to `img`, unclipped: new for a patch, and fixed for a whole picture.
    """

    def __init__(
        self,
        data_root: str,
        scale: int,
        names: Sequence[str] = (ROOT_ITSELF,),
        lr_folder: str | None = None,
        patch_size: int | None = None,
        noise_sigma: float = 0,
        max_pictures: int | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(noise_sigma, int | float) or not 0 <= noise_sigma < float("inf"):
            raise ConfigError(f"noise_sigma={noise_sigma!r} must be a number of grey levels, such as 25.")
        self.scale, self.patch_size, self.noise_sigma = scale, patch_size, noise_sigma
        self.source = require_set(data_root, names, scale, lr_folder)
        self.pairs = self.source.pairs(scale)[:max_pictures]
        super().__init__(data_root=data_root, serialize_data=False, **options)

    def load_data_list(self) -> list[dict[str, Any]]:
        self._metainfo.update(dataset_type=self.source.name, task_name="sisr" if self.scale > 1 else "denoising")
        indices: Sequence[int] = range(len(self.pairs))
        if self.patch_size:
            self.decoded = DecodedPairs(self.pairs, self.scale)
            indices = [index for index in indices if min(self.decoded.sizes[index]) >= self.patch_size]
            side = self.patch_size * self.scale
            if not indices:
                raise DataError(f"No picture in '{self.source.hr}' holds a {side}×{side} patch. Lower patch_size.")
            if skipped := len(self.pairs) - len(indices):
                print_log(f"Skipped {skipped} of {len(self.pairs)} pictures, smaller than {side}×{side}.", "current")
        return [{"index": index} for index in indices]

    def prepare_data(self, idx: int) -> Any:
        index = self.data_list[idx]["index"]
        pair = self.pairs[index]
        if self.patch_size:
            lr, hr = self._patch(*self.decoded[index], self.patch_size)
            lr = with_noise(lr, self.noise_sigma, np.random)
        else:
            lr, hr = pair.read_for_scoring(self.scale, self.noise_sigma)
        orders = {"img_channel_order": "rgb", "gt_channel_order": "rgb"}
        return self.pipeline({"img": lr, "gt": hr, "gt_path": str(pair.hr), **orders})

    def _patch(self, lr: np.ndarray, hr: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
        top, left = (random.randrange(side - size + 1) for side in lr.shape[:2])
        down, across, turned = (random.choice((1, -1)) for _ in range(3))

        def cut(picture: np.ndarray, scale: int) -> np.ndarray:
            patch = picture[top * scale : (top + size) * scale, left * scale : (left + size) * scale]
            patch = patch[::down, ::across]
            return (patch if turned == 1 else patch.swapaxes(0, 1)).copy()

        return cut(lr, 1), cut(hr, self.scale)
