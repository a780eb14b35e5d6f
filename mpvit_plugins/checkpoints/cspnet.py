"""timm's and mmpretrain's CSP networks, and their and torchvision's DenseNets."""

import re
from collections.abc import Callable
from typing import Any

from mmengine.logging import print_log
from torch import nn

from .formats import ForeignFormat, Tensors

Renames = dict[str, str | Callable[[re.Match[str]], str]]

# timm's ImageNet weights on the Hugging Face Hub, by arch and fusion.
PUBLISHED = {
    ("darknet53", "both"): "timm/cspdarknet53.ra_in1k",
    ("resnet50", "both"): "timm/cspresnet50.ra_in1k",
    ("resnext50", "both"): "timm/cspresnext50.ra_in1k",
    ("densenet121", "none"): "timm/densenet121.ra_in1k",
}

_HALVES = ".halves."  # They compute both halves with one convolution: the skip half's channels, then the blocks'.

_CSP: Renames = {
    r"^stem\.(conv1\.|0\.)?": "stem.entry.",
    r"\.(conv_down|downsample_conv)\.": ".down.",
    r"\.(conv_exp|expand_conv)\.": _HALVES,
    r"\.(conv_transition_b|atfer_blocks_conv)\.": ".inner.",  # sic
    r"\.(conv_transition|final_conv)\.": ".outer.",
    r"\.conv(\d)\.weight$": r".conv\1.conv.weight",
    r"\.bn(\d)\.": r".conv\1.bn.",
    r"\.conv(\d)\.": lambda match: f".units.{int(match[1]) - 1}.",
    r"\.bn\.": ".norm.",
}
_STRIDE_2_STAGE: Renames = {
    r"^stages\.0\.": "stem.stage.",
    r"^stages\.(\d+)\.": lambda match: f"stages.{int(match[1]) - 1}.",
}
_DENSE: Renames = {
    r"^(features\.conv0|stem\.0)\.": "stem.entry.conv.",
    r"^(features\.norm0|stem\.1)\.": "stem.entry.norm.",
    r"^features\.denseblock(\d+)\.denselayer(\d+)\.": lambda m: f"stages.{int(m[1]) - 1}.blocks.{int(m[2]) - 1}.",
    r"^features\.transition(\d+)\.": r"stages.\1.down.",
    r"^features\.norm5\.": "stages.3.final.norm.",
    r"^transitions\.(\d+)\.0\.": r"stages.\1.final.norm.",
    r"^transitions\.(\d+)\.": lambda match: f"stages.{int(match[1]) + 1}.down.",
    r"\.block\.": ".blocks.",
    r"\.norm\.?1\.": ".norm.",  # torchvision's published files have the dot.
    r"\.conv\.?1\.": ".squeeze.conv.",
    r"\.norm\.?2\.": ".squeeze.norm.",
    r"\.conv\.?2\.": ".grow.",
}


def has_timm_activation(network: Any) -> bool:
    act = network.stem.entry.act
    if network.arch.family == "densenet":
        return isinstance(act, nn.ReLU)
    return isinstance(act, nn.LeakyReLU) and act.negative_slope == 0.01


def _note_activation(network: Any) -> None:
    """These formats can hold weights for any activation, so another one is no proof of a mistake."""
    if not has_timm_activation(network):
        note = f"This model uses {network.stem.entry.act}. Published files of this format need the default act_cfg."
        print_log(note, "current")


def _renamed(tensors: Tensors, renames: Renames) -> Tensors:
    for pattern, replacement in renames.items():
        tensors = {re.sub(pattern, replacement, key): tensor for key, tensor in tensors.items()}
    return tensors


def _translate_csp(tensors: Tensors, network: Any) -> Tensors:
    _note_activation(network)
    tensors = _renamed(tensors, _CSP)
    if "stages.0.down.conv.weight" in tensors:  # Only Darknet's first stage has a stride.
        tensors = _renamed(tensors, _STRIDE_2_STAGE)
    for key in [key for key in tensors if _HALVES in key]:
        both = tensors.pop(key)
        halves = both.tensor_split(2) if both.dim() else (both, both)
        tensors[key.replace(_HALVES, ".skip.")], tensors[key.replace(_HALVES, ".main.")] = halves
    return tensors


def _translate_dense(tensors: Tensors, network: Any) -> Tensors:
    _note_activation(network)
    return _renamed(tensors, _DENSE)


FORMATS = (
    ForeignFormat("timm's", "stem.conv1.conv.weight", _translate_csp, ("head.fc",)),
    ForeignFormat("mmpretrain's", "stages.0.expand_conv.conv.weight", _translate_csp),
    ForeignFormat("timm's or torchvision's", "features.conv0.weight", _translate_dense, ("classifier",)),
    ForeignFormat("mmpretrain's", "stages.0.block.0.conv1.weight", _translate_dense),
)
