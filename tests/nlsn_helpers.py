"""Small networks, pictures and datasets for the tests of NLSN."""

import numpy as np
import torch
from PIL import Image

from mpvit_plugins import NLSN, config_path
from mpvit_plugins.ops.bicubic import bicubic

SMALL = config_path("nlsn/nlsn_small_x2.py")
TINY = {"mid_channels": 8, "num_blocks": 1}
TINY_OPTIONS = ["--cfg-options", *(f"model.generator.{key}={value}" for key, value in TINY.items())]


def photo(height, width, seed=0):
    """Smooth and colourful, as uint8 RGB."""
    coarse = np.random.RandomState(seed).randint(0, 256, (height // 6 + 1, width // 6 + 1, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.BICUBIC))


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_set(hr_folder, lr_folder=None, scale=2, ending="x{}", sizes=((60, 72), (64, 56))):
    for index, (height, width) in enumerate(sizes):
        hr = photo(height, width, index)
        save(hr_folder / f"{index:04}.png", hr)
        if lr_folder:
            lr = bicubic(torch.from_numpy(hr), height // scale, width // scale).numpy()
            save(lr_folder / f"{index:04}{ending.format(scale)}.png", lr)


def write_div2k(root, scale, **options):
    for split in ("train", "valid"):
        write_set(root / f"DIV2K_{split}_HR", root / f"DIV2K_{split}_LR_bicubic" / f"X{scale}", scale, **options)


def repeating_checkpoint(path, scale=2):
    """A tiny NLSN that repeats each pixel, so that its right output is known for any picture."""
    model = NLSN(scale, **TINY).requires_grad_(False)
    for parameter in model.parameters():
        parameter.zero_()
    for colour in range(3):
        model.head.weight[colour, colour, 1, 1] = model.tail.weight[colour, colour, 1, 1] = 1
        for conv in model.upsampler:
            conv.weight.unflatten(0, (8, -1))[colour, :, colour, 1, 1] = 1
    torch.save(model.state_dict(), path)
    return path


def repeated(pixels, scale=2):
    return pixels.repeat(scale, 0).repeat(scale, 1)
