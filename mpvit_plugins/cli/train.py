from argparse import ArgumentParser, Namespace

from ..errors import ConfigError
from . import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_data(parser, training=True)
    options.add_job(parser)
    parser.add_argument("--pretrained", metavar="FILE|URL|none", help="the weights that the backbone starts from")
    parser.add_argument(
        "--max-iters", type=options.positive_int, metavar="N", help="stop at iteration N, then save and validate"
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CKPT",
        help="go on from CKPT, or from the work folder's newest checkpoint; start afresh if there is none",
    )
    parser.add_argument("--amp", action="store_true", help="mixed precision: fp16 on GPUs, bf16 on CPUs")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the learning rate with the total batch")
    parser.add_argument("--compile", action="store_true", help="compile the backbone with torch.compile")


def run(args: Namespace) -> None:
    from ..engine.jobs import train
    from ..engine.precision import enable_amp
    from ..engine.ranks import joined

    toolbox = options.configure(args)
    cfg = toolbox.cfg
    if not cfg.get("train_dataloader"):
        raise ConfigError(f"'{args.config}' has no train_dataloader, so it cannot be trained.")
    if args.pretrained:
        toolbox.set_pretrained(None if args.pretrained.lower() == "none" else args.pretrained)
        cfg.load_from = None
    if args.amp:
        enable_amp(cfg.optim_wrapper)
    if args.auto_scale_lr:
        if "base_batch_size" not in (cfg.get("auto_scale_lr") or {}):
            raise ConfigError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.")
        cfg.auto_scale_lr.enable = True
    if args.compile:
        cfg.compile_backbone = toolbox.network_key
    with joined(cfg):
        train(toolbox, args.resume or ("auto" if cfg.get("resume") else None), args.max_iters)
