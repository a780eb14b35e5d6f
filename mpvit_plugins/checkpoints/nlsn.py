"""The checkpoints of NLSN's and EDSR's authors, which number all layers in one list and store the mean."""

import re
from typing import Any

import torch

from ..errors import CheckpointError
from .formats import ForeignFormat, Tensors

RGB_MEAN = (0.4488, 0.4371, 0.4040)

_MEAN_SHIFTS = {"sub_mean": -1, "add_mean": 1}
_ENDS = {"head.0": "head", "tail.0.0": "upsampler.0", "tail.0.2": "upsampler.1", "tail.1": "tail"}
_BODY = {
    "conv_match.0": ("attentions", "query"),
    "conv_assembly.0": ("attentions", "value"),
    "body.0": ("blocks", "first"),
    "body.2": ("blocks", "second"),
}


def _translate(tensors: Tensors, network: Any) -> Tensors:
    pixel_range = _pixel_range(tensors)
    names = _layer_names(tensors)
    translated = {}
    for key, tensor in tensors.items():
        layer, _, leaf = key.rpartition(".")
        if layer in _MEAN_SHIFTS:
            continue
        name = names.get(layer, layer)
        if name.endswith(".query"):  # Scores must keep their size while the features shrink.
            tensor = tensor * pixel_range if leaf == "weight" else tensor
        elif leaf == "bias":
            tensor = tensor / pixel_range
        translated[f"{name}.{leaf}"] = tensor
    return translated


def _layer_names(tensors: Tensors) -> dict[str, str]:
    names = dict(_ENDS)
    places: dict[str, list[int]] = {"attentions": [], "blocks": []}
    found = (re.fullmatch(r"body\.(\d+)\.(?:(.+)\.)?weight", key) for key in tensors)
    for place, part in sorted((int(match[1]), match[2] or "") for match in found if match):
        if not part:
            names[f"body.{place}"] = "body_end"
        elif part in _BODY:
            group, name = _BODY[part]
            if place not in places[group]:
                places[group].append(place)
            names[f"body.{place}.{part}"] = f"{group}.{len(places[group]) - 1}.{name}"
    return names


def _pixel_range(tensors: Tensors) -> int:
    def holds(key: str, expected: torch.Tensor) -> bool:
        given = tensors.get(key, torch.empty(0)).float().flatten()
        return len(given) == expected.numel() and torch.allclose(given, expected.flatten(), rtol=1e-3)

    for pixel_range in (1, 255):
        mean = pixel_range * torch.tensor(RGB_MEAN)
        if all(
            holds(f"{layer}.weight", torch.eye(3)) and holds(f"{layer}.bias", sign * mean)
            for layer, sign in _MEAN_SHIFTS.items()
        ):
            return pixel_range
    raise CheckpointError(f"Its mean shifts do not hold the mean {RGB_MEAN} for a pixel range of 1 or 255.")


FORMAT = ForeignFormat("the NLSN and EDSR authors'", "sub_mean.weight", _translate)
