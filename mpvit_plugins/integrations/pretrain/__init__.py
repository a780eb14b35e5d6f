"""For mmpretrain. This file and toolbox.py import without it."""

# Class name -> (mmengine registry, file in this folder). Each is imported when a config first builds it.
CLASSES: dict[str, tuple[str, str]] = {
    "CheckedFolderDataset": ("DATASETS", "dataset"),
    "CheckedImageNet": ("DATASETS", "dataset"),
}
