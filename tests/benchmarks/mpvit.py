import torch

from mpvit_plugins import MPViT

from ..helpers import parity_weights
from ..parity import plain
from .harness import Row, changing_images, kept_for_backward, operator_calls


def pair(arch, device):
    """The baseline's weights, and our model with the same ones."""
    weights = {key: value for key, value in parity_weights(f"mpvit_{arch}").items() if not key.startswith("cls_")}
    model = MPViT(arch)
    model.load_state_dict(weights)
    weights = {key: value.to(device) for key, value in weights.items()}
    for key, value in weights.items():
        value.requires_grad_(key.endswith(("weight", "bias")))
    return weights, model.to(device)


def inference(bench, function, x):
    def call():
        with torch.no_grad(), bench.autocast():
            return function(x() if callable(x) else x)

    return call


def training(bench, function, x, parameters):
    parameters = [parameter for parameter in parameters if parameter.requires_grad]

    def call():
        with bench.autocast():
            outputs = function(x)
        torch.autograd.grad(sum(o.float().square().mean() for o in outputs), parameters, allow_unused=True)
        return outputs

    return call


def rows(bench):
    weights, model = pair("small", bench.device)

    def images(n, height, width):
        return torch.rand(n, 3, height, width, device=bench.device)

    def infer(work, x, *targets, **options):
        calls = inference(bench, lambda x: plain.mpvit(weights, x), x), inference(bench, model.eval(), x)
        return bench.speed(work, *calls, *targets, **options)

    def train(work, x, *targets):
        baseline = training(bench, lambda x: plain.mpvit(weights, x, True), x, weights.values())
        statistics = {key: value.clone() for key, value in model.state_dict().items()}
        row = bench.speed(work, baseline, training(bench, model.train(), x, model.parameters()), *targets, repeats=3)
        model.load_state_dict(statistics)
        return row

    x = images(1, 512, 512)
    yield infer("MPViT-S inference, 512²", x, 1.5, 2.2)
    theirs, ours = (operator_calls(inference(bench, f, x)) for f in (lambda x: plain.mpvit(weights, x), model))
    yield Row("Its operator calls", str(theirs), str(ours), f"{ours / theirs:.0%}", "450", "300")
    x = images(2, 512, 512)
    yield train("MPViT-S forward and backward, 2×512²", x, 1.3, 1.6)
    with bench.autocast():
        baseline = kept_for_backward(lambda: plain.mpvit(weights, x, True), weights.values())
        kept = kept_for_backward(lambda: model.train()(x), model.parameters())
    yield bench.memory("Its activations kept for backward", baseline, kept, "55%", "40%")
    if bench.device == "cuda":
        yield train("MPViT-S forward and backward, 2×800×1333", images(2, 800, 1333), 1.5, 2)
    if not bench.wide:
        return

    weights, model = pair("small", bench.device)
    for shape in [(1, 32, 32), (8, 224, 224), (1, 333, 517), (1, 800, 1333), (1, 1620, 1620)]:
        yield infer(f"MPViT-S inference, {'×'.join(map(str, shape))}", images(*shape), repeats=2)
    yield bench.growth("MPViT-S", model, 3, 512)
    yield infer("MPViT-S inference, a new size at each call", changing_images(512, bench.device))
    for shape in [(2, 64, 64), (8, 224, 224), (1, 417, 611)]:
        yield train(f"MPViT-S forward and backward, {'×'.join(map(str, shape))}", images(*shape))
    for arch in ("tiny", "xsmall", "base"):
        weights, model = pair(arch, bench.device)
        yield infer(f"MPViT {arch} inference, 448×608", images(1, 448, 608), repeats=3)
        yield train(f"MPViT {arch} forward and backward, 2×320×416", images(2, 320, 416))
