"""mmagic's editor model, with tiling and the self-ensemble."""

from typing import Any

from mmagic.models import BaseEditModel
from mmagic.structures import DataSample
from torch import Tensor

from .inference import Inference


class TiledEditModel(BaseEditModel):
    """Predictions follow `test_cfg=dict(tiling=..., tta=...)`. Training and checkpoints are `BaseEditModel`'s."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.inference = Inference.from_cfg(self.test_cfg)

    def forward_inference(self, inputs: Tensor, data_samples: Any = None) -> Any:
        restored = self.inference(self.generator, inputs, self.generator.upscale_factor)
        return DataSample(pred_img=self.data_preprocessor.destruct(restored, data_samples).cpu())
