from argparse import ArgumentParser, Namespace
from typing import Any

from . import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        "--size", nargs=2, type=options.positive_int, metavar=("HEIGHT", "WIDTH"), help="default: the task's usual size"
    )


def run(args: Namespace) -> None:
    import torch

    from ..engine.cost import Cost, measure
    from ..engine.preflight import check_network

    toolbox = options.configure(args)
    toolbox.set_pretrained(None)
    check_network(toolbox.cfg.model, toolbox.network_key)
    model = toolbox.build_model()
    height, width = args.size or toolbox.usual_size
    x: Any = torch.zeros(1, toolbox.cfg.model[toolbox.network_key].get("in_channels", 3), height, width)
    shapes: list[str] = []
    costs = {}
    # These parts run one after another on maps alone. Others, such as RoI heads, depend on what is in the picture.
    for name in (toolbox.network_key, "neck", "decode_head", "head", "rpn_head", "bbox_head"):
        part = getattr(model, name, None)
        if part is None or (name == "bbox_head" and hasattr(model, "decoder")):
            continue
        outputs: list[Any] = []
        with part.register_forward_hook(lambda _, __, output, outputs=outputs: outputs.append(output)):
            costs[name] = measure(part, x)
        if name in (toolbox.network_key, "neck"):
            x = outputs[-1]
            shapes.append(f"{name} gives {', '.join(_shape(y) for y in ([x] if torch.is_tensor(x) else x))}")

    print(f"For one {height}×{width} picture. CIO counts the elements that convolutions and products read and write.\n")
    print(f"{'part':<18}{'parameters':>14}{'MACs':>12}{'CIO':>12}")
    for name, part in model.named_children():
        if cost := costs.get(name):
            _print_row(name, *cost)
        elif count := _parameters(part):
            print(f"{name:<18}{count:>14,}{'not counted':>24}")
    _print_row("total", _parameters(model), *Cost(*map(sum, zip(*costs.values(), strict=True)))[1:])
    print("", *shapes, sep="\n")


def _parameters(module: Any) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _shape(tensor: Any) -> str:
    return "×".join(map(str, tensor.shape[1:]))


def _print_row(name: str, parameters: int, macs: int, cio: int) -> None:
    print(f"{name:<18}{parameters:>14,}{macs / 1e9:>10.2f} G{cio / 1e6:>10.1f} M")
