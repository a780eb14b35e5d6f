from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from ..errors import ConfigError
from . import options

_LEADERBOARDS = {"mmdet": ("coco", "Coco"), "mmseg": ("ade20k", "SceneParsing"), "mmagic": ("ntire", "Ntire")}


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, checkpoint=True)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.zip", help="the submission to write")
    parser.add_argument("--data-root", metavar="DIR", help="the dataset's folder")
    parser.add_argument("--split", choices=["val", "test"], default="test", help="default: test")
    parser.add_argument("--tta", action="store_true", help="test-time augmentation")
    parser.add_argument("--task", choices=["bbox", "segm"], help="COCO: write only boxes or only masks")
    parser.add_argument("--extra-data", action="store_true", help="NTIRE: declare training data beyond DIV2K")
    options.add_launcher(parser)


def run(args: Namespace) -> None:
    from ..engine import ranks
    from ..leaderboards.submission import Request, submit

    if args.out.suffix != ".zip" or args.out.is_dir():
        raise ConfigError(f"--out must name a .zip file, not '{args.out}'.")
    toolbox = options.configure(args)
    if (scope := toolbox.cfg.get("default_scope")) not in _LEADERBOARDS:
        raise ConfigError(f"There are leaderboards for {', '.join(_LEADERBOARDS)} configs, but this one is {scope}.")
    module, name = _LEADERBOARDS[scope]
    board = getattr(import_module(f"..leaderboards.{module}", __package__), name)
    with ranks.joined(toolbox.cfg):
        submit(board(toolbox, Request(args.checkpoint, args.out, args.split, args.tta, args.task, args.extra_data)))
