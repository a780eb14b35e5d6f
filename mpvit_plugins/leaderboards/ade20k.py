"""ADE20K (MIT Scene Parsing): a flat zip of 8-bit label PNGs, whose labels count from 1."""

import io
import os
from collections.abc import Iterator
from typing import Any
from zipfile import ZIP_STORED, ZipFile

from PIL import Image

from ..image_files import picture_size
from ..integrations.toolbox import Toolbox
from .labelless import VisionLeaderboard
from .submission import Request, flat_names, validate_pictures

_TEST_FOLDERS = ("images/testing", "release_test/testing", "../release_test/testing")


class SceneParsing(VisionLeaderboard):
    def __init__(self, toolbox: Toolbox, request: Request) -> None:
        super().__init__(toolbox, request)
        self.sizes = dict(zip(flat_names(self.samples), map(picture_size, self.samples), strict=True))

    def use_official_test_set(self, dataset: dict[str, Any]) -> None:
        present = (name for name in _TEST_FOLDERS if os.path.isdir(os.path.join(dataset.get("data_root") or "", name)))
        dataset.update(data_prefix={"img_path": next(present, _TEST_FOLDERS[0])})

    def forget_labels(self, dataset: dict[str, Any]) -> None:
        dataset["data_prefix"].pop("seg_map_path", None)

    def describe(self, info: dict[str, Any]) -> str:
        return info["img_path"]

    def predict(self, sample: Any) -> bytes:
        labels = self.prediction(sample).pred_sem_seg.data[0] + 1
        Image.fromarray(labels.byte().cpu().numpy()).save(png := io.BytesIO(), "PNG")
        return png.getvalue()

    def write(self, archive: ZipFile, results: Iterator[bytes]) -> None:
        for name, png in zip(self.sizes, results, strict=True):
            archive.writestr(name, png, ZIP_STORED)

    def validate(self, archive: ZipFile) -> str:
        classes = len(self.inputs.metainfo["classes"])
        validate_pictures(archive, self.sizes, "L", range(1, classes + 1))
        return f"{len(self.sizes):,} label maps, with labels from 1 to {classes}."
