import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.path_linear import path_layer_norm, path_linear


def test_equals_one_linear_layer_for_each_path():
    x, weight, bias = torch.randn(2, 3, 5, 3, 8), torch.randn(3 * 6, 8), torch.randn(3 * 6)
    expected = torch.stack([F.linear(x[..., p, :], weight.chunk(3)[p], bias.chunk(3)[p]) for p in range(3)], -2)
    torch.testing.assert_close(path_linear(x, weight, bias), expected)


@pytest.mark.parametrize("wanted", [(1, 1, 1, 1, 1), (0, 1, 0, 0, 0), (1, 0, 0, 0, 0), (0, 0, 1, 0, 1)], ids=str)
def test_gradients_through_the_recomputed_input(wanted):
    shapes = [(1, 2, 3, 2, 4), (6, 4), (6,), (8,), (8,)]
    inputs = [torch.randn(s, dtype=torch.float64, requires_grad=bool(w)) for s, w in zip(shapes, wanted, strict=True)]

    def function(x, weight, bias, *norm):
        return path_linear(x, weight, bias, lambda *inputs: path_layer_norm(*inputs, 1e-6), norm)

    assert torch.autograd.gradcheck(function, inputs)
