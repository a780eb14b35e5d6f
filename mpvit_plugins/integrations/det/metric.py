"""mmdet's CocoMetric, on cleaned annotations."""

from collections.abc import Sequence
from typing import Any

from mmdet.evaluation import CocoMetric
from mmengine.fileio import get_local_path

from ...errors import DataError
from .annotations import read_annotations, select_classes
from .dataset import coco_api


class CheckedCocoMetric(CocoMetric):
    _coco_api: Any

    def __init__(self, ann_file: str, **options: Any) -> None:
        super().__init__(**options)
        self.ann_file = ann_file
        with get_local_path(ann_file, backend_args=self.backend_args) as path:
            self._coco_api = coco_api(read_annotations(str(path)))
        if not self._coco_api.anns and not self.format_only:
            raise DataError(f"'{ann_file}' has no annotations to score against. For a test set, use `mpvit submit`.")

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        if self.cat_ids is None:  # type: ignore[has-type]
            select_classes(self._coco_api.dataset, self.dataset_meta["classes"], self.ann_file)
            self._coco_api = coco_api(self._coco_api.dataset)
        self.cat_ids = [category["id"] for category in self._coco_api.dataset["categories"]]
        scores = super().compute_metrics(results)
        if not self.format_only and not any(len(prediction["scores"]) for _, prediction in results):
            # Upstream gives no scores at all, on which `save_best` stumbles.
            return {f"{task}_{name}": 0.0 for task in self.metrics for name in ("mAP", "mAP_50", "mAP_75")}
        return scores

    def results2json(self, results: Sequence[dict[str, Any]], outfile_prefix: str) -> dict[str, str]:
        files = super().results2json(results, outfile_prefix)
        self.cat_ids = sorted(self.cat_ids)  # From here on they index COCO's per-class scores, which are sorted by id.
        return files
