from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import ConfigError
from . import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser, checkpoint=True)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.onnx", help="the file to write")
    parser.add_argument("--backbone", action="store_true", help="export the backbone alone")


def run(args: Namespace) -> None:
    from ..engine.onnx_export import export_onnx
    from ..integrations.exportable import exportable

    if args.out.suffix != ".onnx":
        raise ConfigError(f"--out must name a .onnx file, not '{args.out}'.")
    module, channels, outputs = exportable(options.configure(args), args.checkpoint, args.backbone)
    error = export_onnx(module, channels, outputs, args.out)
    print(f"Wrote '{args.out}'. Input: image, NCHW, RGB in [0, 1], of any size. Output: {', '.join(outputs)}.")
    print(f"At another size than the traced one, onnxruntime differs from PyTorch by {error:.1e} (relative L2).")
