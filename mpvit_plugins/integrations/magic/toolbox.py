"""What the commands do differently for mmagic."""

import copy
from argparse import Namespace
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process

from ...errors import ConfigError
from ..checks import check_each
from ..toolbox import SPLITS, Predictor, Toolbox, nested
from .inference import Inference
from .pairs import ROOT_ITSELF, Pair, PictureSet, find_set, require_set
from .upscaler import Upscaler, trained_network


class MagicToolbox(Toolbox):
    network_key = "generator"
    usual_size = (96, 96)

    def our_datasets(self, split: str) -> list[dict[str, Any]]:
        return [dataset for dataset in self.datasets(split) if dataset.get("type") == "RestorationDataset"]

    def use_own_data(self, split: str, paths: list[str]) -> None:
        if not self.our_datasets(split):
            super().use_own_data(split, paths)
        if len(paths) > 2:
            raise ConfigError(f"--{split}-data takes a folder of HR pictures and, if you have one, their LR folder.")
        if split == "test":
            self._test_only(paths[0])
        for dataset in self.our_datasets(split):
            lr_folder = paths[1] if paths[1:] else None
            dataset.update(data_root=paths[0], names=[ROOT_ITSELF], lr_folder=lr_folder, max_pictures=None)

    def prepare(self, splits: tuple[str, ...]) -> None:
        self._settle_task()
        if "test" in splits and self.our_datasets("test"):
            self._drop_absent_benchmarks()
        for split in splits:
            for dataset in self.our_datasets(split):
                source, pairs = picture_set(dataset), pairs_of(dataset)
                made = ", reduced by bicubic" if source.lr is None and dataset["scale"] > 1 else ""
                _say(f"The {split} data: {len(pairs)} pictures in '{source.hr}'{made}.")
                if split == "val" and "train" in splits:
                    self._check_validation(dataset)
        super().prepare(splits)

    def _settle_task(self) -> None:
        """A top-level `sigma` sets the noise of every split, and the data must have the network's scale."""
        factor = (self.cfg.model.get("generator") or {}).get("upscale_factor")
        if factor is not None and self.cfg.get("scale", factor) != factor:
            raise ConfigError(
                f"scale={self.cfg.scale} alone changes nothing: model.generator.upscale_factor is {factor}. Start from "
                "the config for that scale, or also set upscale_factor and each dataset's scale."
            )
        for split in SPLITS:
            for dataset in self.our_datasets(split):
                if "sigma" in self.cfg:
                    dataset["noise_sigma"] = self.cfg.sigma
                if factor not in (None, dataset["scale"]):
                    raise ConfigError(
                        f"model.generator.upscale_factor is {factor}, but the {split} dataset's scale is "
                        f"{dataset['scale']}. Start from the config for that scale, or set both."
                    )

    def _check_validation(self, dataset: dict[str, Any]) -> None:
        """Reads it now, so that a bad file does not end the run hours in."""
        scale, source = dataset["scale"], picture_set(dataset)
        protocol = source.protocol(scale)
        check_each(lambda pair: protocol.check_size(pair.read(scale)[1].shape, pair.hr), pairs_of(dataset))
        if any(picture_set(train).hr == source.hr for train in self.our_datasets("train")):
            _say("These are training pictures, so their scores will be too good. Pass --val-data for real ones.")

    def _drop_absent_benchmarks(self) -> None:
        loaders, datasets = self.cfg.test_dataloader, self.our_datasets("test")
        if not isinstance(loaders, list) or len(loaders) != len(datasets):
            return
        absent = [d for d in datasets if not find_set(d["data_root"], _names(d), d["scale"])]
        root, names = datasets[0]["data_root"], [_names(dataset)[0] for dataset in absent]
        if len(absent) == len(datasets):
            require_set(root, [*dict.fromkeys([*names, ROOT_ITSELF])], datasets[0]["scale"])
            self._test_only(root)
        else:
            kept = [index for index, dataset in enumerate(datasets) if dataset not in absent]
            self.cfg.test_dataloader = [loaders[index] for index in kept]
            self.cfg.test_evaluator = [self.cfg.test_evaluator[index] for index in kept]
        if absent:
            _say(f"Not in '{root}', so not scored: {', '.join(names)}.")

    def _test_only(self, folder: str) -> None:
        """Scores one folder in place of the benchmarks."""
        if isinstance(self.cfg.test_dataloader, list):
            self.cfg.test_dataloader = self.cfg.test_dataloader[:1]
            self.cfg.test_evaluator = copy.deepcopy(self.cfg.test_evaluator[:1])
        self.our_datasets("test")[0].update(data_root=folder, names=[ROOT_ITSELF])
        for metric in nested(self.cfg.test_evaluator):
            if "prefix" in metric:
                metric["prefix"] = Path(folder).resolve().name

    def check_data(self, split: str) -> str:
        if not self.our_datasets(split):
            return super().check_data(split)
        return "; ".join(_check(dataset, progress=True) for dataset in self.our_datasets(split))

    def enable_tta(self) -> None:
        if self.cfg.model.type != "TiledEditModel":
            raise ConfigError("--tta needs model.type='TiledEditModel', which can take the place of BaseEditModel.")
        self.cfg.model.test_cfg = {**(self.cfg.model.get("test_cfg") or {}), "tta": True}

    def show_results(self, folder: str) -> None:
        self.cfg.custom_hooks = [*(self.cfg.get("custom_hooks") or []), {"type": "SaveRestoredHook", "folder": folder}]

    def predictor(self, checkpoint: str, options: Namespace) -> Predictor:
        given = {name: value for name in ("tiling", "tta") if (value := getattr(options, name, None)) is not None}
        inference = Inference(**given)
        return Upscaler(trained_network(self.cfg, checkpoint), inference)


TOOLBOX = MagicToolbox


def picture_set(dataset: dict[str, Any]) -> PictureSet:
    return require_set(dataset["data_root"], _names(dataset), dataset["scale"], dataset.get("lr_folder"))


def pairs_of(dataset: dict[str, Any]) -> list[Pair]:
    return picture_set(dataset).pairs(dataset["scale"])[: dataset.get("max_pictures")]


def _names(dataset: dict[str, Any]) -> list[str]:
    return dataset.get("names", [ROOT_ITSELF])


def _check(dataset: dict[str, Any], progress: bool = False) -> str:
    sides = check_each(lambda pair: min(pair.read(dataset["scale"])[0].shape[:2]), pairs_of(dataset), progress)
    small = sum(side < (dataset.get("patch_size") or 0) for side in sides)
    skipped = f", of which {small} are smaller than the patch and will be skipped" if small else ""
    return f"{picture_set(dataset).name}, {len(sides)} pictures{skipped}"


def _say(message: str) -> None:
    if is_main_process():
        print(message, flush=True)
