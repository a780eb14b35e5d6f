"""NTIRE and DIV2K: a flat zip of upscaled PNGs, named like the inputs, and a readme.txt."""

import io
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile

from PIL import Image

from ..errors import DataError, MissingFileError
from ..image_files import picture_size, pictures_in
from ..integrations.magic.inference import Inference
from ..integrations.magic.upscaler import Upscaler, trained_network
from ..integrations.toolbox import Toolbox
from ..pictures import Picture, read_picture
from .submission import Leaderboard, Request, flat_names, validate_pictures

_README_KEYS = ("runtime per image [s]", "CPU[1] / GPU[0]", "Extra Data [1] / No Extra Data [0]", "Other description")


class Ntire(Leaderboard):
    def __init__(self, toolbox: Toolbox, request: Request) -> None:
        super().__init__(toolbox, request)
        network = trained_network(toolbox.cfg, request.checkpoint)
        scale = network.upscale_factor
        inference = Inference.from_cfg(toolbox.cfg.model.get("test_cfg"))
        self.upscaler = Upscaler(network, replace(inference, tta=inference.tta or request.tta))
        self.inputs = _inputs(Path(toolbox.datasets("test")[0]["data_root"]), request.split, scale)
        sizes = ((width * scale, height * scale) for width, height in map(picture_size, self.inputs))
        self.sizes = dict(zip(flat_names(self.inputs), sizes, strict=True))

    def predict(self, sample: Path) -> tuple[bytes, float]:
        picture = Picture(read_picture(sample).rgb8())
        start = time.perf_counter()
        upscaled = self.upscaler.upscale(picture, sample)
        seconds = time.perf_counter() - start
        Image.fromarray(upscaled.colour).save(png := io.BytesIO(), "PNG")
        return png.getvalue(), seconds

    def write(self, archive: ZipFile, results: Iterator[tuple[bytes, float]]) -> None:
        total = 0.0
        for name, (png, seconds) in zip(self.sizes, results, strict=True):
            archive.writestr(name, png, ZIP_STORED)
            total += seconds
        on_cpu = next(self.upscaler.network.parameters()).device.type == "cpu"
        description = f"NLSN, {self.upscaler.inference}".encode("ascii", "ignore").decode()
        values = (f"{total / len(self.sizes):.3f}", int(on_cpu), int(self.request.extra_data), description)
        archive.writestr("readme.txt", "".join(f"{k} : {v}\n" for k, v in zip(_README_KEYS, values, strict=True)))

    def validate(self, archive: ZipFile) -> str:
        validate_pictures(archive, self.sizes, "RGB", range(256), others=["readme.txt"])
        if tuple(line.split(" : ")[0] for line in archive.read("readme.txt").decode().splitlines()) != _README_KEYS:
            raise DataError(f"readme.txt must have the lines {_README_KEYS}.")
        extra = "extra data" if self.request.extra_data else "no extra data (else pass --extra-data)"
        return f"{len(self.sizes):,} pictures from '{self.inputs[0].parent}'. Its readme declares {extra}."


def _inputs(root: Path, split: str, scale: int) -> list[Path]:
    name = Path(f"DIV2K_{'valid' if split == 'val' else 'test'}_LR_bicubic", f"X{scale}")
    for folder in (root / name, root / "DIV2K" / name, root):
        if folder.is_dir() and (paths := pictures_in(folder)):
            if wrong := [path for path in paths if re.search(f"x(?!{scale})[2-8]$", path.stem)]:
                raise DataError(
                    f"'{wrong[0]}' is for another scale than this model's ×{scale}. Use that scale's config."
                )
            return paths
    raise MissingFileError(
        f"There are no pictures in '{root / name}'. Pass --data-root with DIV2K or the inputs' folder."
    )
