"""What users call, beside the same job in upstream's Runner with the papers' plain forms. Results are not compared."""

import copy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import torch
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner

from mpvit_plugins import config_path
from mpvit_plugins.engine.config import load_config
from mpvit_plugins.integrations.det.shapes import CORNERS, draw_dataset
from mpvit_plugins.integrations.toolbox import nested, toolbox_for

from ..faults import fault
from ..helpers import parity_weights, run
from ..tiny import draw_scenes
from . import plain_models  # noqa: F401

UPSTREAM = (
    "import sys, mpvit_plugins; from mmengine import Config; from mmengine.runner import Runner\n"
    "cfg = Config.fromfile(sys.argv[1]); cfg.load_from = (sys.argv[3:] or [None])[0]\n"
    "getattr(Runner.from_cfg(cfg), sys.argv[2])()"
)
PLAIN_UPSCALER = (
    "import sys, torch, torchvision.io as io; from tests.parity import plain\n"
    "weights = {key[10:]: value for key, value in torch.load(sys.argv[1]).items()}\n"
    "image = plain.nlsn(weights, io.read_image(sys.argv[2])[None] / 255)[0]\n"
    "io.write_png(image.clamp(0, 1).mul(255).round().byte(), sys.argv[3])"
)


def rows(bench):
    def python(*arguments, **options):
        return lambda: run(sys.executable, *arguments, **options)

    def speed(work, baseline, ours, repeats=1):
        return bench.speed(work, baseline, ours, repeats=repeats, tolerance=None)

    runner = python("-c", "import mmengine.runner")  # What upstream's scripts import first.
    yield speed("`import mpvit_plugins`", runner, python("-c", "import mpvit_plugins"), 2)
    yield speed("`mpvit --help`", runner, python("-m", "mpvit_plugins", "--help"), 2)
    with TemporaryDirectory() as folder:
        root = Path(folder)
        draw_dataset(root / "coco", train=4, val=4, size=256)
        draw_scenes(root / "ade")
        jobs = {
            "Mask R-CNN S": ("mpvit/maskrcnn_mpvit_s", root / "coco", "mpvit_small", "1×640²"),
            "UperNet-S": ("mpvit/upernet_mpvit_s", root / "ade", "mpvit_small", "2×512²"),
            "NLSN ×4": ("nlsn/nlsn_x4", root / "coco/val2017", "nlsn_x4", "2×48²"),
        }
        for name, (config, data, layout, batch) in jobs.items():
            ours, theirs, weights = _both_sides(config, data, layout, root)
            steps = (_training_step(bench, toolbox) for toolbox in (theirs, ours))
            yield speed(f"{name}, a training step, {batch}", *steps, 2)
            files = [root / "theirs.py", root / "ours.py"]
            for toolbox, file in zip((theirs, ours), files, strict=True):
                stop = fault("sigkill", 1)
                imports = ["tests.faults", *(["tests.benchmarks.plain_models"] if toolbox is theirs else [])]
                toolbox.cfg.update(custom_hooks=stop["custom_hooks"], custom_imports=dict(imports=imports))
                toolbox.cfg.train_dataloader.update(
                    num_workers=0, persistent_workers=False
                )  # The kill would orphan them.
                toolbox.cfg.dump(file)
            starts = ("-c", UPSTREAM, files[0], "train"), ("-m", "mpvit_plugins", "train", files[1])
            yield speed(f"{name}, `mpvit train` to its first iteration", *(python(*s, fails=True) for s in starts))
            tests = ("-c", UPSTREAM, files[0], "test", weights), ("-m", "mpvit_plugins", "test", files[1], weights)
            yield speed(f"{name}, `mpvit test` on {3 if 'Uper' in name else 4} images", *(python(*t) for t in tests))
        draw_dataset(root / "small", train=1, val=1, size=128)
        picture = root / "small/val2017/0001.png"
        plain = python("-c", PLAIN_UPSCALER, root / "generator.pth", picture, root / "plain.png")
        ours = python("-m", "mpvit_plugins", "predict", files[1], weights, picture, "--out", root / "out")
        torch.save(
            {f"generator.{key}": value for key, value in parity_weights("nlsn_x4").items()}, root / "generator.pth"
        )
        yield speed("NLSN ×4, `mpvit predict` on 128²", plain, ours)


def _both_sides(config, data, layout, root):
    """Our toolbox, the baseline's, and a checkpoint that serves both."""
    ours = toolbox_for(load_config(config_path(f"{config}.py")))
    cfg, key = ours.cfg, ours.network_key
    ours.move_data(str(data))
    ours.set_pretrained(None)
    cfg.update(load_from=None, work_dir=mkdtemp(dir=root), randomness=dict(seed=0))
    if "rcnn" in config:
        ours.set_classes(list(CORNERS))
        cfg.train_dataloader.batch_size = 1
        for step in nested([cfg.train_dataloader, cfg.test_dataloader]):
            if step.get("type") == "Resize":
                step["scale"] = (640, 640)
    if key == "generator":
        ours.use_own_data("test", [str(data)])
    else:
        cfg.model.backbone.drop_path_rate = 0  # The plain form has none.
    theirs = toolbox_for(copy.deepcopy(cfg))
    theirs.cfg.model[key] = dict(type="PlainNLSN" if key == "generator" else "PlainMPViT", layout=layout)
    if "decode_head" in cfg.model:
        theirs.cfg.model.decode_head.type = "UPerHead"
    heads = {name: value for name, value in ours.build_model().state_dict().items() if not name.startswith(f"{key}.")}
    network = {f"{key}.{name}": value for name, value in parity_weights(layout).items() if "cls_" not in name}
    torch.save(heads | network, weights := root / "weights.pth")
    return ours, theirs, weights


def _training_step(bench, toolbox):
    torch.manual_seed(0)
    model = toolbox.build_model().to(bench.device).train()
    with redirect_stdout(None):
        loader = Runner.build_dataloader(
            {**toolbox.cfg.train_dataloader, "num_workers": 0, "persistent_workers": False}, 0
        )
    batch = next(iter(loader))
    optimizer = OptimWrapper(torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-7))

    def step():
        with bench.autocast():
            model.train_step(copy.deepcopy(batch), optimizer)

    return step
