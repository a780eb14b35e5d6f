import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.factorized_attention import _context, factorized_attention


def inputs():
    shapes = [(2, 10, 2, 2, 3 * 4), (8, 1, 7, 7), (8,)]
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("bands", [1, 2, 3])
def test_equals_the_formula(bands):
    qkv, kernel, bias = inputs()
    q, k, v = (part.reshape(2, 20, 4, 2) for part in qkv.chunk(3, -1))  # (N, tokens, paths · heads, d)
    content = torch.einsum("nlgd,nmgd,nmge->nlge", q, k.softmax(1), v) * 2**-0.5
    local = F.conv2d(v.reshape(2, 10, 2, 8).permute(0, 3, 1, 2), kernel, bias, padding=3, groups=8)
    expected = content + q * local.permute(0, 2, 3, 1).reshape(q.shape)
    actual = factorized_attention(qkv.tensor_split(bands, 1), kernel, bias, 2)
    torch.testing.assert_close(actual, expected.reshape(2, 10, 2, 2, 4))


@pytest.mark.parametrize("bands", [1, 3])
def test_gradients(bands):
    assert torch.autograd.gradcheck(
        lambda qkv, *conv: factorized_attention(qkv.tensor_split(bands, 1), *conv, 2), inputs()
    )


def test_fp16_keeps_its_precision_on_a_large_flat_picture(device):
    keys = torch.zeros(1, 700_000, 1, 1, 2, dtype=torch.float16, device=device)
    assert (_context(keys, keys.view(1, 1, -1, 2) + 3) - 3).abs().max() < 0.01
