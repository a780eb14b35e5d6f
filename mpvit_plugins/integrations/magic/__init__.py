"""For mmagic. This file and toolbox.py import without it."""

# Class name -> (mmengine registry, file in this folder). Each is imported when a config first builds it.
CLASSES: dict[str, tuple[str, str]] = {
    "RestorationDataset": ("DATASETS", "dataset"),
    "RestorationMetric": ("METRICS", "metric"),
    "SaveRestoredHook": ("HOOKS", "saving"),
    "TiledEditModel": ("MODELS", "editor"),
}
