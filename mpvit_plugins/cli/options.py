"""Arguments that several commands share, and what they do to the config."""

import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ConfigError

if TYPE_CHECKING:
    from ..integrations.toolbox import Toolbox


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be a whole number above 0, not '{text}'")
    return int(text)


def add_config(parser: ArgumentParser, checkpoint: bool = False) -> None:
    parser.add_argument("config", help="config file")
    if checkpoint:
        parser.add_argument("checkpoint", help="file or URL: ours, the authors', or another readable format")
    parser.add_argument(
        "--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="override config entries"
    )


def add_data(parser: ArgumentParser, training: bool = False) -> None:
    parser.add_argument("--data-root", metavar="DIR", help="the dataset's folder, for every split and evaluator")
    labels = (
        "an image folder, then its COCO-format JSON or its mask folder; for a classifier, a folder of class folders"
    )
    for split in ("train", "val") if training else ("val",):
        parser.add_argument(f"--{split}-data", nargs="+", metavar="PATH", help=f"your own {split} data: {labels}")
    if training:
        parser.add_argument("--classes", nargs="+", metavar="NAME", help="class names, in label order")


def add_job(parser: ArgumentParser) -> None:
    parser.add_argument("--work-dir", metavar="DIR", help="folder for logs and results (default: work_dirs/CONFIG)")
    add_launcher(parser)


def add_launcher(parser: ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], help="set by the scripts in tools/")
    parser.add_argument("--local-rank", "--local_rank", help=SUPPRESS)  # torch.distributed.launch passes it.


def configure(args: Namespace) -> "Toolbox":
    """The config, edited by whichever of the shared arguments the command has."""
    from ..engine.config import load_config
    from ..integrations.toolbox import toolbox_for

    toolbox = toolbox_for(load_config(args.config, args.cfg_options))
    given = vars(args)
    if given.get("data_root"):
        if given.get("train_data") or given.get("val_data"):
            raise ConfigError("--train-data and --val-data take whole paths, so leave out --data-root.")
        toolbox.move_data(os.path.expanduser(args.data_root))
    _use_own_data(toolbox, given.get("train_data"), given.get("val_data"), given.get("classes"))
    if given.get("checkpoint"):
        _use_checkpoint(toolbox, args.checkpoint)
    if "work_dir" in given:
        default = toolbox.cfg.get("work_dir") or os.path.join("work_dirs", Path(args.config).stem)
        toolbox.cfg.work_dir = args.work_dir or default
    if "launcher" in given:
        under_torchrun = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1
        toolbox.cfg.launcher = args.launcher or ("pytorch" if under_torchrun else "none")
    return toolbox


def _use_own_data(
    toolbox: "Toolbox", train: list[str] | None, val: list[str] | None, classes: list[str] | None
) -> None:
    for split, paths in {"train": train, "val": val, "test": val}.items():
        if paths:
            toolbox.use_own_data(split, [os.path.abspath(os.path.expanduser(path)) for path in paths])
    if train and not val:
        print("There is no --val-data, so this run will not be validated.")
        toolbox.cfg.update(val_dataloader=None, val_cfg=None, val_evaluator=None)
    if classes := classes or (toolbox.own_classes("train") if train else None):
        toolbox.set_classes(classes)


def _use_checkpoint(toolbox: "Toolbox", source: str) -> None:
    """The checkpoint takes the place of pretrained weights, and brings its class names."""
    from ..checkpoints.files import dataset_meta, read_checkpoint
    from ..engine.input_scaling import check_input_scaling

    toolbox.cfg.update(load_from=source, resume=False)
    toolbox.set_pretrained(None)
    check_input_scaling(toolbox.cfg)
    toolbox.adopt(dataset_meta(read_checkpoint(source)))
