from pathlib import Path
from typing import Any

from mmengine.device import get_device

from ...compat import uses_mmcv_lite
from ...errors import ConfigError
from ..toolbox import nested
from ..vision import VisionToolbox, write_json


class DetToolbox(VisionToolbox):
    checked_types = {"CocoDataset": "CheckedCocoDataset"}
    usual_size = (800, 1280)

    def use_own_data(self, split: str, paths: list[str]) -> None:
        if len(paths) != 2 or Path(paths[0]).is_file():
            raise ConfigError("A detector's own data is an image folder, then its COCO-format JSON file.")
        for dataset in self.datasets(split):
            dataset.update(type="CocoDataset", data_root="", data_prefix={"img": paths[0]}, ann_file=paths[1])
        for metric in self.metrics(split):
            if "ann_file" in metric:
                metric["ann_file"] = paths[1]

    def own_classes(self, split: str) -> list[str]:
        from .annotations import class_names, read_annotations

        return class_names(read_annotations(self.datasets(split)[0]["ann_file"]))

    def prepare(self, splits: tuple[str, ...]) -> None:
        super().prepare(splits)
        if "train" in splits:
            self._check_precision()
        for split in splits:
            if all(dataset["type"] == "CheckedCocoDataset" for dataset in self.datasets(split)):
                for metric in self.metrics(split):
                    if metric["type"] == "CocoMetric" and metric.get("ann_file"):
                        metric["type"] = "CheckedCocoMetric"

    def _check_precision(self) -> None:
        wrapper = self.cfg.get("optim_wrapper") or {}
        in_bf16 = wrapper.get("type") == "AmpOptimWrapper" and (
            get_device() == "cpu" or wrapper.get("dtype") == "bfloat16"
        )
        if in_bf16 and self.cfg.model.get("roi_head") and not uses_mmcv_lite():
            raise ConfigError(
                "The compiled mmcv's NMS and RoIAlign take no bf16. Use fp16 on a GPU, or leave out --amp."
            )

    def has_masks(self) -> bool:
        return any(part.get("mask_head") for part in nested(self.cfg.model))

    def enable_tta(self) -> None:
        """Without a recipe in the config: the test size and its mirror image, merged by NMS."""
        if self.has_masks():
            raise ConfigError("mmdet cannot merge masks, so --tta works only for detectors without a mask head.")
        if "tta_model" not in self.cfg:
            nms = {"type": "nms", "iou_threshold": 0.5}
            self.cfg.tta_model = {"type": "DetTTAModel", "tta_cfg": {"nms": nms, "max_per_img": 100}}
        if "tta_pipeline" not in self.cfg:
            *steps, pack = self.datasets("test")[0]["pipeline"]
            keys = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "flip", "flip_direction")
            flips = [{"type": "RandomFlip", "prob": probability} for probability in (0.0, 1.0)]
            self.cfg.tta_pipeline = [
                *steps,
                {"type": "TestTimeAug", "transforms": [flips, [{**pack, "meta_keys": keys}]]},
            ]
        super().enable_tta()

    def write_prediction(self, prediction: Any, classes: list[str], stem: Path) -> None:
        from .results import detections

        write_json(
            Path(f"{stem}.json"), [{"class": classes[d["label"]], **d} for d in detections(prediction.to_dict())]
        )


TOOLBOX = DetToolbox
