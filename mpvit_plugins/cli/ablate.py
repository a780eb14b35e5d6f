from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import ConfigError
from . import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, checkpoint=True)
    parser.add_argument("--data-root", metavar="DIR", help="the folder that holds the config's validation set")
    parser.add_argument("--val-data", nargs="+", metavar="PATH", help="or your own: an HR folder, then any LR folder")
    parser.add_argument("--out", default="ablation", metavar="DIR", help="folder for the table and the plot")
    counts = {"nargs": "+", "type": options.positive_int, "metavar": "N"}
    parser.add_argument("--chunk-sizes", default=[25, 50, 100, 144, 200], **counts)  # type: ignore[arg-type]
    parser.add_argument("--rounds", default=[1, 2, 4, 8], **counts)  # type: ignore[arg-type]


def run(args: Namespace) -> None:
    from ..integrations.magic.ablation import Ablation, save
    from ..integrations.magic.toolbox import MagicToolbox

    toolbox = options.configure(args)
    if not isinstance(toolbox, MagicToolbox) or not toolbox.our_datasets("val"):
        raise ConfigError("ablate needs an NLSN config that has validation data, such as those in configs/nlsn.")
    Path(args.out).mkdir(parents=True, exist_ok=True)  # Before the sweep, whose results would be lost.
    ablation = Ablation(toolbox, args.checkpoint)
    print(save(ablation.run(args.chunk_sizes, args.rounds), ablation.caption, Path(args.out)))
    print(f"The table and the plot are in '{args.out}'.")
