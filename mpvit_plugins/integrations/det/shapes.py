"""Draws a small COCO-format dataset of shapes: `python -m mpvit_plugins.integrations.det.shapes FOLDER`."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

CORNERS = {"triangle": 3, "square": 4, "circle": 24}


def draw_dataset(folder: Path, train: int = 600, val: int = 40, size: int = 128) -> None:
    (folder / "annotations").mkdir(parents=True, exist_ok=True)
    for seed, (split, count) in enumerate({"train2017": train, "val2017": val}.items()):
        (folder / split).mkdir(exist_ok=True)
        rng = np.random.default_rng(seed)
        images, annotations = [], []
        for number in range(1, count + 1):
            picture, shapes = _draw_picture(rng, size)
            picture.save(folder / split / f"{number:04d}.png")
            images.append({"id": number, "file_name": f"{number:04d}.png", "width": size, "height": size})
            annotations += [{**shape, "image_id": number} for shape in shapes]
        content = {
            "info": {"description": "Generated shapes"},
            "images": images,
            "annotations": [{**annotation, "id": number} for number, annotation in enumerate(annotations, 1)],
            "categories": [{"id": number, "name": name} for number, name in enumerate(CORNERS, 1)],
        }
        (folder / "annotations" / f"instances_{split}.json").write_text(json.dumps(content))


def _draw_picture(rng: np.random.Generator, size: int) -> tuple[Image.Image, list[dict[str, Any]]]:
    background = rng.integers(0, 70, 3) + rng.integers(0, 25, (size, size, 3))
    picture = Image.fromarray(background.astype(np.uint8))
    placed: list[tuple[np.ndarray, float]] = []
    shapes = []
    for _ in range(6):
        radius = rng.uniform(0.13, 0.25) * size
        centre = rng.uniform(radius, size - radius, 2)
        if any(np.linalg.norm(centre - other) < radius + reach for other, reach in placed):
            continue
        placed.append((centre, radius))
        label = int(rng.integers(len(CORNERS)))
        corners = list(CORNERS.values())[label]
        angles = np.pi * ((2 * np.arange(corners) + 1) / corners + 0.5 + rng.uniform(-0.06, 0.06))
        points = (centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)).round(1)
        ImageDraw.Draw(picture).polygon(
            (points - 0.5).round().ravel().tolist(), tuple(rng.integers(110, 256, 3).tolist())
        )
        shapes.append(
            {
                "category_id": label + 1,
                "segmentation": [points.ravel().tolist()],
                "bbox": [*points.min(0).tolist(), *np.ptp(points, axis=0).tolist()],
                "area": float(corners * radius**2 * np.sin(2 * np.pi / corners) / 2),
                "iscrowd": 0,
            }
        )
    return picture, shapes


if __name__ == "__main__":
    draw_dataset(Path(sys.argv[1]))
