"""On CUDA only, focal loss and deformable attention call compiled operators. Upstream has PyTorch forms of both."""

from typing import Any

from torch import Tensor
from torch.nn.functional import one_hot


def use_pytorch_focal_loss(module: Any) -> None:
    def sigmoid_focal_loss(pred: Tensor, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        classes = pred.size(1)  # The label after the last class is the background.
        return module.py_sigmoid_focal_loss(pred, one_hot(target, classes + 1)[:, :classes], *args, **kwargs)

    module.sigmoid_focal_loss = sigmoid_focal_loss


def use_pytorch_deformable_attention(module: Any) -> None:
    module.IS_CUDA_AVAILABLE = False  # That module reads it only to choose the compiled operator.
