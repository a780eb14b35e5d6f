"""CSPNet against timm. Run as a module, it prints the comparison in configs/cspnet/README.md."""

from argparse import ArgumentParser

import timm
import torch
import torchvision
from torch import nn

from mpvit_plugins import CSPNet
from mpvit_plugins.engine.cost import measure
from mpvit_plugins.layers.csp_stage import FUSIONS

from ..helpers import relative_error
from .harness import Bench, changing_images, kept_for_backward
from .mpvit import inference, training

TIMM_NAMES = {
    ("darknet53", "both"): "cspdarknet53",
    ("darknet53", "none"): "darknet53",
    ("resnet50", "both"): "cspresnet50",
    ("resnext50", "both"): "cspresnext50",
    ("densenet121", "none"): "densenet121",
}


def randomised(model):
    """Gives every norm weights and statistics that matter."""
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for tensor, low, high in [(norm.weight, 0.4, 0.9), (norm.running_var, 0.7, 1.4)]:
                nn.init.uniform_(tensor, low, high)
            for tensor in (norm.bias, norm.running_mean):
                nn.init.normal_(tensor, std=0.1)
    return model


def pair(arch, fusion="both", device="cpu", **options):
    """timm's model with random weights, its maps at strides 4 to 32 as a function, and our model with those weights."""
    torch.manual_seed(0)
    reference = randomised(timm.create_model(TIMM_NAMES[arch, fusion])).to(device)
    model = CSPNet(arch, fusion, **options).to(device)
    model.load_state_dict(reference.state_dict())
    return reference, lambda x: reference.forward_intermediates(x, indices=4, intermediates_only=True), model


def rows(bench):
    def images(n, height, width):
        return torch.rand(n, 3, height, width, generator=torch.Generator().manual_seed(height)).to(bench.device)

    def infer(work, x, *targets, **options):
        reference.eval()
        return bench.speed(work, inference(bench, maps, x), inference(bench, model.eval(), x), *targets, **options)

    def train(work, x):
        # Batch statistics amplify float32's rounding: timm differs by 1e-3 between its own two memory formats.
        both = nn.ModuleList([reference, model]).train().double()
        with torch.no_grad():
            assert max(map(relative_error, model(x.double()), maps(x.double()))) < 1e-9, work
        both.float()
        calls = training(bench, maps, x, reference.parameters()), training(bench, model, x, model.parameters())
        return bench.speed(work, *calls, repeats=3, tolerance=None)

    reference, maps, model = pair("darknet53", device=bench.device)
    yield infer("CSPDarknet53 inference, 512²", images(1, 512, 512), 1.4, 2)
    if not bench.wide:
        return

    for shape in [(1, 32, 32), (1, 224, 224), (8, 224, 224), (1, 333, 517), (1, 1620, 1620)]:
        yield infer(f"CSPDarknet53 inference, {'×'.join(map(str, shape))}", images(*shape), repeats=2)
    yield bench.growth("CSPDarknet53", model, 3, 512)
    yield infer("CSPDarknet53 inference, a new size at each call", changing_images(512, bench.device))
    for shape in [(8, 64, 64), (2, 320, 416)]:
        yield train(f"CSPDarknet53 forward and backward, {'×'.join(map(str, shape))}", images(*shape))
    for arch, fusion in [("resnet50", "both"), ("resnext50", "both"), ("densenet121", "none")]:
        reference, maps, model = pair(arch, fusion, bench.device)
        name = TIMM_NAMES[arch, fusion]
        yield infer(f"{name} inference, 448×608", images(1, 448, 608), repeats=3)
        yield train(f"{name} forward and backward, 2×320×416", images(2, 320, 416))
    reference.set_grad_checkpointing()  # timm's form whose memory is linear in depth, as ours is.
    yield train("The same, against timm with `memory_efficient`", images(2, 320, 416))


def compared_networks():
    plain = {"resnet50": torchvision.models.resnet50, "resnext50": torchvision.models.resnext50_32x4d}
    for arch in ("darknet53", "resnet50", "resnext50", "densenet121"):
        for fusion in FUSIONS:
            if fusion == "none" and arch in plain:
                yield arch, "torchvision's", nn.Sequential(*list(plain[arch]().children())[:-2])
            else:
                yield arch, f"`{fusion}`", CSPNet(arch, fusion, out_indices=3)


def comparison(timed):
    yield "| `arch` | `fusion` | Parameters (M) | MACs (G) | CIO (M) | Training memory (MiB) | Inference (ms) |"
    yield "| --- | --- | ---: | ---: | ---: | ---: | ---: |"
    x, bench = torch.rand(1, 3, 256, 256), Bench()
    for arch, fusion, model in compared_networks():
        parameters, macs, cio = measure(model, x)
        kept = kept_for_backward(lambda model=model: model.train()(x), model.parameters())
        call = inference(bench, model.eval(), x)
        time = f"{min(bench.seconds(call) for _ in range(20)) * 1e3:.1f}" if timed else ""
        figures = f"{parameters / 1e6:.2f} | {macs / 1e9:.2f} | {cio / 1e6:.1f} | {kept / 2**20:.0f} | {time}"
        yield f"| `{arch}` | {fusion} | {figures} |"


if __name__ == "__main__":
    parser = ArgumentParser(description="Compares each CSP network with its plain form, and across fusion modes.")
    parser.add_argument("--no-time", action="store_true", help="leave the time column empty")
    for line in comparison(not parser.parse_args().no_time):
        print(line, flush=True)
