import torch
import torch.nn.functional as F

from mpvit_plugins.ops.factorized_attention import _context, factorized_attention


def inputs():
    shapes = [(2, 3, 4, 2, 3 * 4), (8, 1, 3, 3), (8,)]
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def test_equals_the_formula():
    qkv, kernel, bias = inputs()
    q, k, v = (part.reshape(2, 12, 4, 2) for part in qkv.chunk(3, -1))  # (N, tokens, paths · heads, d)
    content = torch.einsum("nlgd,nmgd,nmge->nlge", q, k.softmax(1), v) * 2**-0.5
    local = F.conv2d(v.reshape(2, 3, 4, 8).permute(0, 3, 1, 2), kernel, bias, padding=1, groups=8)
    expected = content + q * local.permute(0, 2, 3, 1).reshape(q.shape)
    torch.testing.assert_close(factorized_attention(qkv, kernel, bias, 2), expected.reshape(2, 3, 4, 2, 4))


def test_gradients():
    assert torch.autograd.gradcheck(lambda *tensors: factorized_attention(*tensors, 2), inputs())


def test_fp16_keeps_its_precision_on_a_large_flat_picture(device):
    keys = torch.zeros(1, 700_000, 1, 1, 2, dtype=torch.float16, device=device)
    assert (_context(keys, keys.view(1, 1, -1, 2) + 3) - 3).abs().max() < 0.01
