import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cv2
import numpy as np
import torch
from mmengine import Config
from mmengine.registry import DefaultScope
from mmengine.runner import Runner

from mpvit_plugins import NLSN, config_path
from mpvit_plugins.ops.memory import peak_memory

from ..helpers import parity_weights
from ..parity import plain
from .harness import Row, changing_images, kept_for_backward
from .mpvit import inference, training


def pair(layout, device, **options):
    weights = parity_weights(layout)
    model = NLSN(**options)
    model.load_state_dict(weights)
    weights = {key: value.to(device).requires_grad_("_mean" not in key) for key, value in weights.items()}
    return weights, model.to(device).eval()


def rows(bench):
    yield from layer_rows(bench)
    yield from network_rows(bench)
    yield loader_row(bench)


def layer_rows(bench):
    weights, model = pair("nlsn_x2", bench.device, upscale_factor=2)
    layer = model.attentions[0]

    def baseline(x):
        return plain.nlsa(weights, "body.0", x, 0)

    def maps(n, height, width):
        return torch.randn(n, 256, height, width, device=bench.device)

    def infer(work, x, *targets, **options):
        calls = (inference(bench, function, x) for function in (baseline, layer))
        return bench.speed(work, *calls, *targets, **options)

    def train(work, x, *targets):
        x.requires_grad_()
        theirs = training(bench, lambda x: [baseline(x)], x, [x, *weights.values()])
        ours = training(bench, lambda x: [layer(x)], x, [x, *layer.parameters()])
        with patch("torch.randn_like", lambda rotations: rotations):  # Training mode, with the baseline's rotations.
            layer.train()
            row = bench.speed(work, theirs, ours, *targets, repeats=3)
        layer.eval()
        return row

    yield infer("NLSA inference, 256 channels, 128²", maps(1, 128, 128), 3.5, 6)
    x = maps(4, 48, 48)
    yield train("NLSA forward and backward, 4×48²", x, 2, 4)
    with bench.autocast():
        theirs = kept_for_backward(lambda: baseline(x), weights.values())
        ours = kept_for_backward(lambda: layer.train()(x), layer.parameters())
    layer.eval()
    yield bench.memory("Its activations kept for backward", theirs, ours, "16.7%", "10%")
    if bench.wide:
        for shape in [(1, 12, 12), (1, 13, 14), (4, 48, 48), (1, 97, 151), (1, 256, 256)]:
            yield infer(f"NLSA inference, {'×'.join(map(str, shape))}", maps(*shape), repeats=2)
        yield train("NLSA forward and backward, 2×37×61", maps(2, 37, 61))


def network_rows(bench):
    weights, model = pair("nlsn_x4", bench.device)

    def calls(x):
        return inference(bench, lambda x: plain.nlsn(weights, x), x), inference(bench, model, x)

    def images(n, height, width):
        return torch.rand(n, 3, height, width, generator=torch.Generator().manual_seed(0)).to(bench.device)

    yield bench.speed("NLSN ×4 inference, 96²", *calls(images(1, 96, 96)), 1.6, 2.2, repeats=2)
    peaks = (peak_memory(call, bench.device) for call in calls(images(1, 256, 256)))
    yield bench.memory("Its peak memory, 256²", *peaks, "25%", "12.5%")
    if bench.device == "cuda" or bench.wide:
        x = images(16 if bench.device == "cuda" else 2, 48, 48)
        theirs = training(bench, lambda x: [plain.nlsn(weights, x)], x, weights.values())
        ours = training(bench, lambda x: [model(x)], x, model.train().parameters())
        targets = (1.5, 2.5) if bench.device == "cuda" else ()
        with patch("torch.randn_like", lambda rotations: rotations):
            row = bench.speed(f"NLSN ×4 training step, {len(x)}×48²", theirs, ours, *targets, repeats=2)
        model.eval()
        yield row
    if bench.wide:
        for shape in [(1, 12, 12), (1, 17, 19), (1, 61, 83)]:
            work = f"NLSN ×4 inference, {'×'.join(map(str, shape))}"
            yield bench.speed(work, *calls(images(*shape)), repeats=2)
        yield bench.growth("NLSN ×4", model, 3, 96)
        changing = calls(changing_images(48, bench.device))
        yield bench.speed("NLSN ×4 inference, a new size at each call", *changing, repeats=3)


def loader_row(bench, batches=10, batch_size=16):
    """Both loaders run in this process, on the same four pictures of DIV2K's size and about its PNG size."""
    ours = Config.fromfile(config_path("nlsn/nlsn_x2.py")).train_dataloader
    theirs = Config.fromfile(config_path("nlsn/nlsn_x2.py")).train_pipeline  # Inherited from mmagic's EDSR.
    with (
        TemporaryDirectory() as root,
        patch.dict(os.environ, MPVIT_CACHE=root),
        DefaultScope.overwrite_default_scope("mmagic"),
    ):
        _write_div2k(Path(root))
        ours.update(batch_size=batch_size, dataset={**ours.dataset, "data_root": root})
        sub_images = {"data_root": root, "data_prefix": {"img": "X2_sub", "gt": "HR_sub"}, "pipeline": theirs}
        theirs = {**ours, "dataset": {"type": "BasicImageDataset", **sub_images}}
        loaders = [iter(Runner.build_dataloader(loader, seed=0)) for loader in (theirs, ours)]
        calls = [lambda loader=loader: [next(loader) for _ in range(batches)] for loader in loaders]
        times = [[bench.seconds(call) for call in calls] for _ in range(bench.repeats)]
    slow, fast = (batches * batch_size / min(column) for column in zip(*times, strict=True))
    return Row(
        "DIV2K-size training patches a second", f"{slow:,.0f}", f"{fast:,.0f}", f"{fast / slow:.1f}×", "10×", "30×"
    )


def _write_div2k(root):
    def write(name, picture):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / name), picture)

    random = np.random.RandomState(0)
    for index in range(4):
        smooth = cv2.resize(random.uniform(20, 235, (85, 128, 3)), (2040, 1356), interpolation=cv2.INTER_LINEAR)
        hr = (smooth + random.normal(0, 2, smooth.shape)).astype(np.uint8)
        lr = cv2.resize(hr, (1020, 678), interpolation=cv2.INTER_AREA)
        write(f"DIV2K_train_HR/{index}.png", hr)
        write(f"DIV2K_train_LR_bicubic/X2/{index}x2.png", lr)
        for left in range(0, 720, 120):  # mmagic cuts 480² sub-images.
            write(f"HR_sub/{index}_{left}.png", hr[:480, 2 * left : 2 * left + 480])
            write(f"X2_sub/{index}_{left}.png", lr[:240, left : left + 240])
