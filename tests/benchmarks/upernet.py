import torch
from mmseg.models.decode_heads import UPerHead

from mpvit_plugins import FastUPerHead

from ..parity import plain
from .mpvit import inference, pair, training


def rows(bench):
    weights, backbone = pair("small", bench.device)
    options = dict(in_index=[0, 1, 2, 3], channels=512, num_classes=150, norm_cfg=dict(type="BN"), dropout_ratio=0)
    theirs, ours = (
        kind(in_channels=backbone.out_channels, **options).to(bench.device) for kind in (UPerHead, FastUPerHead)
    )
    ours.load_state_dict(theirs.state_dict())
    model = torch.nn.Sequential(backbone, ours)

    def baseline(x):
        return [theirs(plain.mpvit(weights, x, theirs.training))]

    def infer(work, shape, *targets, repeats=3):
        x = torch.rand(shape, device=bench.device)
        theirs.eval()
        return bench.speed(
            work, inference(bench, baseline, x), inference(bench, model.eval(), x), *targets, repeats=repeats
        )

    def train(work, shape, *targets):
        x = torch.rand(shape, device=bench.device)
        theirs.train()
        model.train()
        slow = training(bench, baseline, x, [*weights.values(), *theirs.parameters()])
        return bench.speed(
            work, slow, training(bench, lambda x: [model(x)], x, model.parameters()), *targets, repeats=2
        )

    yield infer("UperNet-S inference, 512²", (1, 3, 512, 512), 1.6, 2.2)
    if bench.wide:
        for shape in [(1, 3, 64, 64), (1, 3, 333, 517), (1, 3, 512, 683)]:
            yield infer(f"UperNet-S inference, {shape[2]}×{shape[3]}", shape)
        yield bench.growth("UperNet-S", model, 3, 512)
    yield train("UperNet-S forward and backward, 2×512²", (2, 3, 512, 512), 1.4, 2)
    if bench.wide:
        yield train("UperNet-S forward and backward, 3×225×321", (3, 3, 225, 321))
