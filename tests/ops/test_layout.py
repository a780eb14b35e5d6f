import pytest
import torch

from mpvit_plugins.ops.layout import in_layout

LAYOUTS = [torch.contiguous_format, torch.channels_last]


@pytest.fixture(autouse=True)
def small_maps_as_matrices(monkeypatch):
    for limit, value in dict(_FEWEST_CHANNELS=1, _FEWEST_ELEMENTS=1, _MOST_THREADS=10**6).items():
        monkeypatch.setattr(f"mpvit_plugins.ops.layout.{limit}", value)


@pytest.mark.parametrize("target", LAYOUTS, ids=str)
@pytest.mark.parametrize("source", LAYOUTS, ids=str)
@pytest.mark.parametrize("shape", [(2, 70, 9, 11), (1, 5, 1, 7), (3, 4, 1, 1), (2, 1, 3, 3), (0, 4, 3, 3)], ids=str)
def test_values_and_gradients_are_those_of_contiguous(shape, source, target):
    x = torch.randn(shape).contiguous(memory_format=source).requires_grad_()
    for part in (x, x[..., ::2]):
        y, expected = in_layout(part, target), part.contiguous(memory_format=target)
        assert torch.equal(y, expected)
        assert y.stride() == expected.stride()
        slopes = [torch.autograd.grad(z.pow(3).sum(), x, create_graph=True)[0] for z in (y, expected)]
        assert torch.equal(*slopes)
        assert torch.equal(*(torch.autograd.grad(slope.sum(), x, retain_graph=True)[0] for slope in slopes))


def test_the_result_may_be_overwritten_and_its_gradient_returns_in_the_first_layout():
    x = torch.randn(2, 6, 4, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    (grad,) = torch.autograd.grad(in_layout(x, torch.contiguous_format).relu_(), x, torch.ones(x.shape))
    assert grad.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(grad, (x > 0).float())


def test_vectorised_jacobians():
    x = torch.randn(1, 2, 3, 2)
    jacobian = torch.autograd.functional.jacobian(lambda x: in_layout(x, torch.channels_last), x, vectorize=True)
    assert torch.equal(jacobian.reshape(12, 12), torch.eye(12))
