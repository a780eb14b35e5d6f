"""A detector's prediction as plain data."""

from typing import Any

from mmdet.structures.mask import encode_mask_results


def detections(prediction: dict[str, Any], most: int | None = None) -> list[dict[str, Any]]:
    """Best first: label, score, bbox as [x, y, width, height] and, from a mask model, segmentation as COCO's RLE."""
    instances = prediction["pred_instances"]
    order = instances["scores"].sort(descending=True, stable=True).indices[:most]
    columns = (instances[name][order].tolist() for name in ("labels", "scores", "bboxes"))
    found = [
        {"label": label, "score": score, "bbox": [left, top, right - left, bottom - top]}
        for label, score, (left, top, right, bottom) in zip(*columns, strict=True)
    ]
    if "masks" in instances:
        for detection, mask in zip(found, encode_mask_results(instances["masks"][order].cpu().numpy()), strict=True):
            detection["segmentation"] = {"size": mask["size"], "counts": mask["counts"].decode()}
    return found
