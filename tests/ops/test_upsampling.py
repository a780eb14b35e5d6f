import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.upsampling import upsample


@pytest.mark.parametrize("factors", [(), (2,), (3,), (2, 2)])
@pytest.mark.parametrize("size", [(1, 1), (31, 40), (32, 32), (37, 33)])
def test_equals_the_convolutions_one_by_one_up_to_the_border(factors, size):
    def draw(*shape):
        return torch.randn(shape, dtype=torch.float64, requires_grad=True)

    x, last = draw(2, 5, *size), (draw(3, 5, 3, 3), draw(3))
    stages = [(draw(5 * factor**2, 5, 3, 3), draw(5 * factor**2)) for factor in factors]
    expected = x
    for factor, stage in zip(factors, stages, strict=True):
        expected = F.pixel_shuffle(F.conv2d(expected, *stage, padding=1), factor)
    outputs = upsample(x, stages, last), F.conv2d(expected, *last, padding=1)
    torch.testing.assert_close(*outputs)
    leaves, grad = [x, *last, *(tensor for stage in stages for tensor in stage)], torch.randn_like(outputs[0])
    torch.testing.assert_close(*(torch.autograd.grad(output, leaves, grad) for output in outputs))
