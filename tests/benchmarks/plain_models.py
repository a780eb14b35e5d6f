"""The papers' plain forms as modules, for running the baselines in upstream's Runner."""

from mmengine.registry import MODELS
from torch import nn

from ..helpers import parity_weights
from ..parity import plain


class _Plain(nn.Module):
    def __init__(self, layout):
        super().__init__()
        tensors = {key: value for key, value in parity_weights(layout).items() if "cls_" not in key}
        self.keys = list(tensors)
        learns = [key.endswith(("weight", "bias")) and "_mean" not in key for key in tensors]
        self.values = nn.ParameterList(nn.Parameter(*pair) for pair in zip(tensors.values(), learns, strict=True))

    def weights(self):
        return dict(zip(self.keys, self.values, strict=True))


@MODELS.register_module()
class PlainMPViT(_Plain):
    def forward(self, x):
        return tuple(plain.mpvit(self.weights(), x, self.training))


@MODELS.register_module()
class PlainNLSN(_Plain):
    upscale_factor = 4

    def forward(self, x):
        return plain.nlsn(self.weights(), x)
