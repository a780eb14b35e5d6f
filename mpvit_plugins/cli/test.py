from argparse import ArgumentParser, Namespace

from . import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, checkpoint=True)
    options.add_data(parser)
    options.add_job(parser)
    parser.add_argument("--show-dir", metavar="DIR", help="save a picture of each prediction here")
    parser.add_argument("--tta", action="store_true", help="test-time augmentation")


def run(args: Namespace) -> None:
    from ..engine.jobs import test
    from ..engine.ranks import joined

    toolbox = options.configure(args)
    if args.show_dir:
        toolbox.show_results(args.show_dir)
    with joined(toolbox.cfg):
        test(toolbox, args.tta)
