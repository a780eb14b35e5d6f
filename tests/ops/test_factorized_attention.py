import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.factorized_attention import _context, _shares, factorized_attention

from ..helpers import relative_error


@pytest.fixture(params=[1, 1000], ids=["in place", "batched"])
def either_product(request, monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.head_products._MANY_TOKENS", request.param)


def inputs(channels, device="cpu"):
    shapes = [(3, 2, 10, 2, 2, channels), (2 * channels, 1, 7, 7), (2 * channels,)]
    return [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]


def attend(qkv, kernel, bias, bands, heads):
    parts = [[part.clone() for part in band] for band in qkv.tensor_split(bands, 2)]
    return torch.cat(factorized_attention(parts, kernel, bias, heads), 1)


@pytest.fixture(autouse=True)
def narrow_heads_in_pairs(monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.factorized_attention.runs_on_onednn", lambda x: x.is_cpu)  # In float64 too.


@pytest.mark.parametrize(("heads", "size"), [(2, 2), (4, 3), (3, 2), (2, 9)])
def test_outputs_and_gradients_equal_the_formula(heads, size, either_product, device):
    leaves = qkv, kernel, bias = inputs(heads * size, device)
    q, k, v = qkv.view(3, 2, 20, 2 * heads, size)
    content = torch.einsum("nlgd,nmgd,nmge->nlge", q, k.softmax(1), v) * size**-0.5
    local = F.conv2d(v.reshape(2, 10, 2, -1).permute(0, 3, 1, 2), kernel, bias, padding=3, groups=len(bias))
    expected = (content + q * local.permute(0, 2, 3, 1).reshape(q.shape)).reshape(qkv.shape[1:])
    actual, grad = attend(*leaves, 1, heads), torch.randn_like(expected)
    torch.testing.assert_close(*([y, *torch.autograd.grad(y, leaves, grad)] for y in (actual, expected)))
    with torch.no_grad():
        for bands in (1, 2, 3):
            torch.testing.assert_close(attend(*leaves, bands, heads), expected)


def test_gradcheck(either_product):
    assert torch.autograd.gradcheck(lambda *leaves: attend(*leaves, 1, 2), inputs(4))


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(("spread", "offset"), [(1, 0), (1, -500), (1, 500), (300, 0)])
def test_keys_far_past_the_range_of_exp_keep_their_softmax(bands, spread, offset):
    qkv, kernel, bias = (leaf.detach().float() for leaf in inputs(6))
    qkv[1].mul_(spread).add_(offset)
    expected = attend(qkv.double(), kernel.double(), bias.double(), 1, 2)
    assert relative_error(attend(qkv, kernel, bias, bands, 2).double(), expected) < 1e-6


def test_fp16_keeps_its_precision_on_a_large_flat_picture(device):
    keys = torch.zeros(1, 700, 1000, 1, 2, dtype=torch.float16, device=device)
    assert (_context(_shares(keys, 2), keys + 3) - 3).abs().max() < 0.01
