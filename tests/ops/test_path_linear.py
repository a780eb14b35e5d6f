import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mpvit_plugins.ops.path_linear import add_path_linear_, path_linear, path_linear_gradients, path_linear_parts

from ..helpers import relative_error


def test_equals_one_linear_layer_for_each_path():
    x, weight, bias = torch.randn(2, 3, 5, 3, 8), torch.randn(3 * 6, 8), torch.randn(3 * 6)
    expected = torch.stack([F.linear(x[..., p, :], weight.chunk(3)[p], bias.chunk(3)[p]) for p in range(3)], -2)
    torch.testing.assert_close(path_linear(x, weight, bias), expected)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.tuples(*(st.sampled_from(sizes) for sizes in ([1, 3, 50], [1, 7], [1, 60], [1, 3], [1, 27]))), st.booleans())
@example((50, 1, 1, 3, 27), False)
def test_a_sum_in_place_lands_in_its_band_and_nowhere_else(shape, in_a_band):
    torch.manual_seed(0)
    n, height, width, paths, out = shape
    x, weight, bias = torch.randn(*shape[:4], 8), torch.randn(paths * out, 8), torch.randn(paths * out)
    whole, rows = torch.randn(n, height + 2 * in_a_band, width, paths, out), slice(in_a_band, height + in_a_band)
    expected = whole.clone()
    expected[:, rows] += torch.einsum("nhwpc,poc->nhwpo", x, weight.view(paths, out, 8)) + bias.view(paths, out)
    add_path_linear_(whole[:, rows], x, weight, bias)
    torch.testing.assert_close(whole, expected)


@pytest.mark.parametrize("slow_products", [False, True])
@pytest.mark.parametrize("shape", [(1, 2, 3, 3, 8), (2, 9, 7, 3, 8), (1, 7, 8, 2, 64)], ids=str)
def test_parts_and_gradients_equal_the_formula(shape, slow_products, monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.path_linear.HAS_SLOW_PRODUCTS", slow_products)
    paths, width = shape[3:]
    leaves = x, weight, bias = [torch.randn(s, requires_grad=True) for s in (shape, (paths * 12, width), (paths * 12,))]
    parts, grads = path_linear_parts(3, *leaves), torch.randn(3, *shape[:4], 4).unbind()
    chunks = (torch.einsum("nhwpc,poc->nhwpo", x, weight.view(paths, 12, width)) + bias.view(paths, 12)).chunk(3, -1)
    assert all(part.is_contiguous() for part in parts)
    expected = torch.autograd.grad(chunks, leaves, grads)
    assert max(map(relative_error, torch.autograd.grad(parts, leaves, grads), expected)) < 1e-5
    with torch.no_grad():
        actual = path_linear_gradients(torch.cat(grads, 4), x, weight, True)
    assert max(map(relative_error, [*parts, *actual], [*chunks, *expected])) < 1e-5
