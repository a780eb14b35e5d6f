import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops import sparse_attention as op
from mpvit_plugins.ops.batched_product import batched_product
from mpvit_plugins.ops.memory import peak_memory

from ..helpers import relative_error


def inputs(images, size, dim=3, channels=4, rounds=2, dtype=torch.float64):
    torch.manual_seed(size)
    query, value = (torch.randn(images, size, width, dtype=dtype, requires_grad=True) for width in (dim, channels))
    return query, value, torch.randn(dim, rounds, 64)


@pytest.mark.parametrize("size", [3, 4, 7, 13])
def test_gradcheck(size):
    query, value, rotations = inputs(2, size)
    assert torch.autograd.gradcheck(lambda q, v: op.sparse_attention(q, v, rotations, 4), (query, value))


@pytest.mark.parametrize("scores", [1, 100, 400, 1000, 2**25])
def test_any_block_size_gives_the_same(monkeypatch, scores):
    """Accelerators take large blocks, which span several images."""
    query, value, rotations = inputs(5, 23)

    def results():
        outputs = (
            op.sparse_attention(query, value, rotations, 4),
            op.dense_attention(query.repeat(1, 4, 1), value.repeat(1, 4, 1)),
        )
        return [*outputs, *torch.autograd.grad(sum(output.square().sum() for output in outputs), (query, value))]

    expected = results()
    monkeypatch.setattr(op, "_scores_at_once", lambda _: scores)
    torch.testing.assert_close(results(), expected)


def test_dense_attention_is_the_textbook_formula():
    query, value, _ = inputs(2, 900)
    expected = (query @ F.normalize(query, dim=-1).mT).softmax(-1) @ value
    torch.testing.assert_close(op.dense_attention(query, value), expected)


def test_ties_are_sorted_by_pixel(device):
    order = op.hash_order(torch.zeros(1, 5000, 3, device=device), torch.randn(3, 2, 64, device=device), 10)
    assert torch.equal(order.cpu(), torch.arange(5000).expand(2, 1, -1))


def test_float32_gradients_at_full_width():
    """Only products of this size go through oneDNN."""
    query, value, rotations = inputs(1, 500, 64, 256)
    grads = []
    for dtype in (torch.float64, torch.float32):
        output = op.sparse_attention(query.to(dtype), value.to(dtype), rotations, 144)
        grads.append([output, *torch.autograd.grad(output.square().sum(), (query, value))])
    assert max(map(relative_error, *grads)) < 1e-5


def test_half_precision_gradients(device, half):
    """In one bucket order, which rounding would otherwise change."""
    query, value, rotations = (t.detach().to(device, half) for t in inputs(2, 500, 64, 256))
    results = []
    for dtype in (half, torch.float32):
        leaves = [tensor.to(dtype).requires_grad_() for tensor in (query.detach(), value.detach())]
        output = op.sparse_attention(*leaves, rotations.float(), 144)
        results.append([output, *torch.autograd.grad(output.float().square().sum(), leaves)])
    assert max(map(relative_error, *results)) < 0.05


@pytest.mark.parametrize("layout", [lambda t: t, lambda t: t.mT.contiguous().mT, lambda t: t.repeat(1, 1, 2)[..., ::2]])
def test_batched_product_takes_any_layout(layout, monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.batched_product.HAS_SLOW_PRODUCTS", True)
    a, b = layout(torch.randn(2, 130, 140)), layout(torch.randn(2, 140, 150))
    assert relative_error(batched_product(a, b), a.double() @ b.double()) < 1e-6


@pytest.mark.parametrize("dense", [False, True])
def test_memory_grows_no_faster_than_the_pixels(dense):
    def peak(size):
        query, value, rotations = (tensor.detach() for tensor in inputs(1, size, dtype=torch.float32))
        attend = op.dense_attention if dense else lambda *maps: op.sparse_attention(*maps, rotations, 16)
        return peak_memory(lambda: attend(query, value), "cpu")

    assert 0 < peak(10_000) < 5.1 * peak(2_000)
