import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.factorized_attention import _context, _shares, factorized_attention


@pytest.fixture(params=[1, 1000], ids=["in place", "batched"])
def either_product(request, monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.head_products._MANY_TOKENS", request.param)


def inputs(channels, device="cpu"):
    shapes = [(3, 2, 10, 2, 2, channels), (2 * channels, 1, 7, 7), (2 * channels,)]
    return [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]


def attend(qkv, kernel, bias, bands, heads):
    return factorized_attention([band.contiguous() for band in qkv.tensor_split(bands, 2)], kernel, bias, heads)


@pytest.fixture(autouse=True)
def narrow_heads_in_pairs(monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.factorized_attention.runs_on_onednn", lambda x: x.is_cpu)  # In float64 too.


@pytest.mark.parametrize("bands", [1, 2, 3])
@pytest.mark.parametrize(("heads", "size"), [(2, 2), (4, 3), (3, 2), (2, 9)])
def test_outputs_and_gradients_equal_the_formula(bands, heads, size, either_product, device):
    leaves = qkv, kernel, bias = inputs(heads * size, device)
    q, k, v = qkv.view(3, 2, 20, 2 * heads, size)
    content = torch.einsum("nlgd,nmgd,nmge->nlge", q, k.softmax(1), v) * size**-0.5
    local = F.conv2d(v.reshape(2, 10, 2, -1).permute(0, 3, 1, 2), kernel, bias, padding=3, groups=len(bias))
    expected = (content + q * local.permute(0, 2, 3, 1).reshape(q.shape)).reshape(qkv.shape[1:])
    actual, grad = attend(*leaves, bands, heads), torch.randn_like(expected)
    torch.testing.assert_close(*([y, *torch.autograd.grad(y, leaves, grad)] for y in (actual, expected)))
    with torch.no_grad():
        torch.testing.assert_close(attend(*leaves, bands, heads), expected)


@pytest.mark.parametrize("bands", [1, 3])
def test_gradcheck(bands, either_product):
    assert torch.autograd.gradcheck(lambda *leaves: attend(*leaves, bands, 2), inputs(4))


def test_fp16_keeps_its_precision_on_a_large_flat_picture(device):
    keys = torch.zeros(1, 700, 1000, 1, 2, dtype=torch.float16, device=device)
    assert (_context(_shares(keys, 2), keys + 3) - 3).abs().max() < 0.01
