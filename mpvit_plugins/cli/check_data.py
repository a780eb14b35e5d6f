from argparse import ArgumentParser, Namespace

from . import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_data(parser, training=True)


def run(args: Namespace) -> None:
    toolbox = options.configure(args)
    splits = [split for split in ("train", "val") if toolbox.datasets(split)]
    own_data = args.train_data or args.val_data
    if own_data:
        splits = [split for split in splits if getattr(args, f"{split}_data")]
        if not args.train_data and not args.classes and (classes := toolbox.own_classes("val")):
            toolbox.set_classes(classes)
    elif toolbox.datasets("test") not in ([], toolbox.datasets("val")):
        splits.append("test")
    toolbox.prepare(tuple(splits))
    for split in splits:
        print(f"{split}: {toolbox.check_data(split)}")
    print("No faults found.")
