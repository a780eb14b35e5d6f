from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import ConfigError
from . import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, checkpoint=True)
    parser.add_argument("--out", required=True, metavar="FILE", help="the checkpoint to write")


def run(args: Namespace) -> None:
    import torch

    from ..atomic import replacing
    from ..checkpoints.files import dataset_meta, read_checkpoint
    from ..checkpoints.loader import fit_weights
    from ..errors import BackboneOnlyError

    if Path(args.out).resolve() == Path(args.checkpoint).resolve():
        raise ConfigError("--out is the checkpoint itself, whose optimiser state would be lost. Name another file.")
    toolbox = options.configure(args)
    checkpoint = read_checkpoint(args.checkpoint)
    model, tensors = toolbox.build_model(), checkpoint["state_dict"]
    try:
        fitted = fit_weights(model, tensors, args.checkpoint)
        content = "the whole model"
    except BackboneOnlyError:
        fitted = fit_weights(model, tensors, args.checkpoint, pretrained=True)
        content = "the backbone alone, for --pretrained. The heads are not converted"
    meta = {"dataset_meta": {"classes": toolbox.classes(), **dataset_meta(checkpoint)}} if toolbox.classes() else {}
    with replacing(args.out) as part, part.open("wb") as file:
        torch.save({"meta": meta, "state_dict": fitted}, file)
    print(f"Wrote '{args.out}': {content}.")
