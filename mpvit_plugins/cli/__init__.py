"""The `mpvit` command. Each command is a module with `add_arguments` and `run`, and imports PyTorch only in `run`."""

import os
import sys
import traceback
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..engine import launch
from ..errors import Preempted, UserError

COMMANDS = {
    "train": "train a model",
    "test": "score a checkpoint on the config's test data",
    "predict": "run a checkpoint on pictures",
    "check-data": "read a config's datasets and name what is wrong",
    "score": "score upscaled pictures against the originals",
    "ablate": "compare NLSN's attention settings on a checkpoint",
    "submit": "write a leaderboard submission",
    "info": "count a model's parameters, MACs and memory traffic",
    "convert": "rewrite any readable checkpoint as ours, without optimiser state",
    "export": "write a model as ONNX",
    "doctor": "show versions, devices and what to install",
}


def execute(arguments: Sequence[str]) -> None:
    parser = ArgumentParser(prog="mpvit", description="MPViT, CSPNet and NLSN for OpenMMLab.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in arguments[:1]:
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    args.run(args)


def main(arguments: Sequence[str] | None = None) -> None:
    launch.enlist()
    sys.path.insert(0, os.getcwd())  # `custom_imports` may name the user's own modules.
    try:
        execute(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        _fail(f"Error: {_last_words(error)}", 1)
    except Preempted as stop:
        _fail(str(stop), stop.exit_code)
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)
    except Exception as error:
        _fail(_explained(error) or traceback.format_exc().rstrip(), 1)


def _explained(error: Exception) -> str | None:
    """A short message for the user's mistakes that upstream reports as bugs."""
    place = traceback.extract_tb(error.__traceback__)[-1].name
    if type(error).__name__ == "OutOfMemoryError":
        advice = "Try --amp, --cfg-options model.backbone.with_cp=True, or a smaller train_dataloader.batch_size."
        return f"Error: {str(error).partition('. If ')[0]}\n{advice}"
    if isinstance(error, KeyError) and place == "build_from_cfg":
        return f"Error: the config has an unknown type. {error.args[0].partition('. ')[0]}. Check its spelling."
    if isinstance(error, TypeError) and "__init__() got an unexpected keyword argument" in str(error):
        return f"Error: {error}. Remove that key from the config; if it is inherited, add _delete_=True beside `type`."
    if isinstance(error, OSError) and error.filename:
        return f"Error: '{error.filename}': {error.strerror}."
    return None


def _last_words(error: UserError) -> str:
    """An error from a loader worker arrives with that worker's traceback in its message."""
    return str(error).rpartition(f"{type(error).__module__}.{type(error).__name__}: ")[2].strip()


def _fail(message: str, exit_code: int) -> None:
    launch.report(message)
    sys.exit(exit_code)
