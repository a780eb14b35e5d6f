"""mmseg's datasets, with checked pictures and masks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mmseg.datasets import ADE20KDataset, BaseSegDataset

from ...errors import DataError
from ...image_files import SUFFIXES, picture_size
from .. import checks
from . import masks


@dataclass
class _SampleCheck:
    classes: int
    reduce_zero_label: bool
    upright: bool
    decode: bool = False

    def __call__(self, sample: dict[str, Any]) -> Counter[int]:
        picture, mask = sample["img_path"], sample.get("seg_map_path")
        if mask is None:
            picture_size(picture, decode=self.decode)
            return Counter()
        counts = masks.count_labels(mask)
        masks.check_range(mask, counts, self.classes, self.reduce_zero_label)
        checks.check_size(picture, picture_size(mask, upright=False), f"its mask '{mask}'", self.upright, self.decode)
        return counts


class CheckedSegDataset(BaseSegDataset):
    def load_data_list(self) -> list[dict[str, Any]]:
        if not self._metainfo.get("classes"):
            raise DataError("The dataset names no classes. Give it metainfo=dict(classes=[...]), or use --train-data.")
        if "://" in self.data_prefix["img_path"]:
            return super().load_data_list()
        plain_names = self.img_suffix.lower() in SUFFIXES and self.seg_map_suffix.lower() in SUFFIXES
        listed = self.ann_file and self.ann_file.rstrip("/") != (self.data_root or "").rstrip("/")
        samples = self._pair_files() if plain_names and not listed else super().load_data_list()
        if not samples:
            raise DataError(f"There are no '*{self.img_suffix}' pictures in '{self.data_prefix['img_path']}'.")
        for step in self.pipeline.transforms:
            if getattr(step, "reduce_zero_label", None) not in (None, self.reduce_zero_label):
                raise DataError("reduce_zero_label differs between the dataset and its LoadAnnotations. Set it once.")
        classes = len(self.label_map or self._metainfo["classes"])
        self._check = _SampleCheck(classes, self.reduce_zero_label, not checks.ignores_orientation(self))
        some = checks.quick_sample(samples)
        if self._convention_fault(self._count(some, self._check)):  # Only all the masks can settle it.
            self._require_convention(self._count(samples, self._check))
        checks.guard_loading(self.pipeline, self._check)
        return samples

    def check_everything(self) -> str:
        samples = [self.get_data_info(index) for index in range(len(self))]
        counts = self._count(samples, replace(self._check, decode=True), progress=True)
        self._require_convention(counts)
        classes = type(self).METAINFO["classes"] if self.label_map else self.metainfo["classes"]
        labelled = Counter({label: counts[label + self.reduce_zero_label] for label in range(len(classes))})
        summary = f"{len(samples):,} images, {labelled.total() / max(counts.total(), 1):.0%} of their pixels labelled"
        return f"{summary}\n{checks.class_summary(classes, +labelled, 'pixels')}"

    def _pair_files(self) -> list[dict[str, Any]]:
        """Upstream skips pictures whose suffix is another, or in upper case, without a word."""
        folder, mask_folder = self.data_prefix["img_path"], self.data_prefix.get("seg_map_path")
        if folder == mask_folder:
            return super().load_data_list()
        pictures = masks.pictures_by_name(folder)
        shared = {"label_map": self.label_map, "reduce_zero_label": self.reduce_zero_label}
        samples = [{"img_path": path, "seg_fields": [], **shared} for path in pictures.values()]
        if mask_folder is not None:
            partners = masks.pictures_by_name(mask_folder)
            lone = [path for name, path in pictures.items() if name not in partners]
            checks.raise_faults([f"'{path}' has no mask of the same name in '{mask_folder}'." for path in lone])
            for sample, name in zip(samples, pictures, strict=True):
                sample["seg_map_path"] = partners[name]
        return samples

    @staticmethod
    def _count(samples: Sequence[dict[str, Any]], check: _SampleCheck, progress: bool = False) -> Counter[int]:
        return masks.total(checks.check_each(check, samples, progress))

    def _convention_fault(self, counts: Counter[int]) -> str | None:
        folder = self.data_prefix.get("seg_map_path")
        return masks.convention_fault(folder, counts, self._check.classes, self.reduce_zero_label)

    def _require_convention(self, counts: Counter[int]) -> None:
        if fault := self._convention_fault(counts):
            raise DataError(fault)


class CheckedADE20KDataset(ADE20KDataset, CheckedSegDataset):
    pass
