import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from ..errors import ConfigError, DataError, MissingFileError
from . import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, checkpoint=True)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="pictures, or folders to search for pictures")
    parser.add_argument("--out", required=True, metavar="DIR", help="folder for the results")
    nlsn = parser.add_argument_group("NLSN")
    nlsn.add_argument(
        "--tiling",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="SIDE|quadrants|none",
        help="the side of a tile in input pixels (default: 320), the authors' quadrants, or the whole picture at once",
    )
    nlsn.add_argument("--tta", action="store_true", help="average over the eight flips and rotations")


def run(args: Namespace) -> None:
    from tqdm import tqdm

    targets = plan([Path(name).expanduser() for name in args.inputs], Path(args.out).expanduser())
    toolbox = options.configure(args)
    predict = toolbox.predictor(args.checkpoint, args)
    failed = 0
    for source, target in tqdm(targets.items(), unit="picture"):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot make the folder '{target.parent}': {error.strerror}. Change --out.") from error
        try:
            predict(source, target)
        except DataError as error:
            tqdm.write(str(error), sys.stderr)
            failed += 1
    if failed:
        raise DataError(f"{failed} of {len(targets)} pictures failed, as named above. Any others are in '{args.out}'.")
    print(f"The results are in '{args.out}'.")


def plan(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Picture -> the path of its results, without a suffix. Each has its own, and none could replace an input."""
    names = _relative_names(inputs, out)
    # File systems may ignore case, and a predictor may add any suffix.
    owners = {_key(stem): source for source in names for path in (source, source.resolve()) for stem in _stems(path)}
    taken: set[str] = set()
    targets = {}
    for source, name in names.items():
        target, number = out / name.with_suffix(""), 1
        while taken & _claims(target):
            number += 1
            target = out / name.with_name(f"{name.stem}_{number}")
        if _key(target) in owners:
            raise ConfigError(f"A result could overwrite the input '{owners[_key(target)]}'. Choose another --out.")
        if number > 1:
            print(f"Another input has the same name, so the results of '{source}' are named '{target.name}'.")
        taken |= _claims(target)
        targets[source] = target
    return targets


def _relative_names(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    from ..image_files import SUFFIXES, files_under, pictures_in

    names: dict[Path, Path] = {}
    for path in (path.absolute() for path in inputs):
        if not path.exists():
            raise MissingFileError(f"'{path}' does not exist.")
        if not path.is_dir():
            names.setdefault(path, Path(path.name))
            continue
        found = pictures_in(path, recursive=True)
        if not found:
            raise DataError(f"'{path}' holds no pictures.")
        if others := [name for name in files_under(path) if not name.lower().endswith(SUFFIXES)]:
            print(f"Skipping {len(others)} files in '{path}', such as '{others[0]}': not {', '.join(SUFFIXES)}.")
        if out.resolve().is_relative_to(path.resolve()) and (held := pictures_in(out, recursive=True)):
            # Earlier results cannot be told from originals.
            raise ConfigError(f"--out holds the input '{held[0]}'. Choose a folder outside '{path}'.")
        for file in found:
            names.setdefault(file, file.relative_to(path))
    return names


def _stems(path: Path) -> list[Path]:
    """a.b.png could be the result of the targets a.b and a."""
    return [path.with_name(path.name[:index]) for index, sign in enumerate(path.name) if index and sign == "."]


def _claims(target: Path) -> set[str]:
    return {_key(target), f"{_key(target)}.labels"}  # A segmentor writes TARGET.labels.png.


def _key(path: Path) -> str:
    from ..integrations.checks import loosely

    return loosely(str(path.parent.resolve() / path.name))
