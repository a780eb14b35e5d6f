"""The MPViT authors' checkpoints, which store each path apart and repeat the position weights under every layer."""

import re
from collections import defaultdict

import torch

from ..errors import CheckpointError
from .formats import ForeignFormat, Tensors

SHORT_NAMES = {"tiny": "t", "xsmall": "xs", "small": "s", "base": "b"}
_DROPBOX_IDS = {
    "tiny": "1cmquqyjmaeeg1n",
    "xsmall": "vvpq2m474g8tvyq",
    "small": "y3dnmmy8h4npz7a",
    "base": "la8w31m0apj2830",
}

# Applied in order, each to the result of the ones before.
_RENAMES = {
    r"^patch_embed_stages\.(\d+)\.patch_embeds\.(\d+)\.patch_conv\.": r"stages.\1.embed.\2.",
    r"^mhca_stages\.": "stages.",
    r"\.InvRes\.conv1\.": ".local.first.",
    r"\.InvRes\.dwconv\.": ".local.depthwise.conv.",
    r"\.InvRes\.norm\.": ".local.depthwise.norm.",
    r"\.InvRes\.conv2\.": ".local.last.",
    r"\.aggregate\.": ".interaction.",
    r"(\.embed\.\d+)\.dwconv\.": r"\1.depthwise.",
    r"(\.embed\.\d+)\.pwconv\.": r"\1.pointwise.conv.",
    r"(\.embed\.\d+)\.bn\.": r"\1.pointwise.norm.",
    r"\.bn\.": ".norm.",
    r"(\.MHCA_layers\.\d+)?\.cpe\.proj\.": ".position.",
    r"(\.MHCA_layers\.\d+(\.factoratt_crpe)?)?\.crpe\.conv_list\.": ".relative_position.",
    r"\.MHCA_layers\.": ".layers.",
    r"\.norm1\.": ".attention_norm.",
    r"\.factoratt_crpe\.qkv\.": ".qkv.",
    r"\.factoratt_crpe\.proj\.": ".projection.",
    r"\.norm2\.": ".mlp_norm.",
    r"\.mlp\.fc1\.": ".expand.",
    r"\.mlp\.fc2\.": ".contract.",
}
_PATH = re.compile(r"\.mhca_blks\.(\d+)\.")


def imagenet_url(arch: str) -> str:
    return f"https://dl.dropbox.com/s/{_DROPBOX_IDS[arch]}/mpvit_{arch}.pth"


def _translate(tensors: Tensors, network: object) -> Tensors:
    parts: dict[str, dict[int, torch.Tensor]] = defaultdict(dict)  # our key -> path -> tensor
    for original, tensor in tensors.items():
        path = _PATH.search(original)
        key = _PATH.sub(".encoder.", original)
        for pattern, replacement in _RENAMES.items():
            key = re.sub(pattern, replacement, key)
        first = parts[key].setdefault(int(path[1]) if path else 0, tensor)
        if first is not tensor and not torch.equal(first, tensor):
            raise CheckpointError(f"'{original}' differs from the position weights that its layers should share.")
    return {key: _join(key, paths) for key, paths in parts.items()}


def _join(key: str, paths: dict[int, torch.Tensor]) -> torch.Tensor:
    if sorted(paths) != list(range(len(paths))) or len({tensor.shape for tensor in paths.values()}) > 1:
        raise CheckpointError(f"The paths' tensors for '{key}' are incomplete or differ in shape.")
    return torch.cat([paths[path] for path in sorted(paths)]) if len(paths) > 1 else paths[0]


FORMAT = ForeignFormat("the MPViT authors'", "mhca_stages.0.aggregate.conv.weight", _translate, ("cls_head.cls",))
