import pytest
import torch
from torch import nn

from mpvit_plugins import MPViT
from mpvit_plugins.engine.cost import measure


@pytest.mark.parametrize(
    ("layer", "shape", "expected"),
    [
        (nn.Conv2d(4, 6, 3, 2, 1, groups=2), (2, 4, 8, 8), (114, 2 * 6 * 16 * 18, 512 + 192)),
        (nn.ConvTranspose2d(4, 6, 2, 2), (1, 4, 5, 5), (102, 100 * 24, 100 + 600)),
        (nn.Linear(8, 3), (2, 5, 8), (27, 240, 80 + 30)),
        (nn.Linear(8, 3, bias=False), (10, 8), (24, 240, 80 + 30)),
    ],
)
def test_single_layers(layer, shape, expected):
    assert measure(layer, torch.rand(shape)) == expected


def test_fused_attention_is_counted():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    assert measure(layer, torch.rand(1, 10, 16)).macs == 10 * (4 * 16 * 16 + 2 * 10 * 16 + 2 * 16 * 32)


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.BatchNorm2d(3), nn.BatchNorm2d(3).eval())
    measure(model, torch.rand(2, 3, 4, 4))
    assert [module.training for module in model.modules()] == [True, True, False]
    assert model[0].num_batches_tracked == 0
    assert torch.backends.mkldnn.enabled


def test_mpvit_costs_what_its_authors_report():
    macs = measure(MPViT("tiny"), torch.rand(1, 3, 224, 224)).macs
    assert macs == pytest.approx(1.6e9, rel=0.15)
    assert macs == measure(MPViT("tiny").to("meta"), torch.rand(1, 3, 224, 224, device="meta")).macs
