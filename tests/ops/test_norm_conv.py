import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops import onednn
from mpvit_plugins.ops.norm_conv import FoldedConv, Statistics

SHAPES = [(1, 1, 1), (1, 4, 1), (3, 5, 2), (2, 1, 7)]


def operands(shape, size, groups=1):
    torch.manual_seed(0)
    return torch.randn(shape[0], 4, *shape[1:]), torch.randn(6, 4 // groups, size, size)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("size", "stride", "groups"), [(1, 1, 1), (3, 1, 2), (7, 2, 1)])
def test_equals_the_three_steps(shape, size, stride, groups):
    x, kernel = operands(shape, size, groups)
    norm = Statistics(torch.randn(6), torch.rand(6), torch.randn(6), torch.randn(6), 0.01)
    expected = F.batch_norm(F.conv2d(x, kernel, None, stride, size // 2, 1, groups), *norm[:4], eps=0.01)
    actual = FoldedConv()(x, kernel, norm, stride, groups, "leaky_relu", (0.1,))
    torch.testing.assert_close(actual, F.leaky_relu(expected, 0.1), atol=1e-4, rtol=1e-4)


CHANGES = {
    "one weight": lambda kernel, norm: kernel[5, 3, 2, 2].add_(1e-3),
    "channels swapped": lambda kernel, norm: kernel.copy_(kernel.flip(1)),
    "mirrored": lambda kernel, norm: kernel.copy_(kernel.flip(3)),
    "through NumPy": lambda kernel, norm: kernel.numpy().fill(1),
    **{name: lambda kernel, norm, name=name: getattr(norm, name)[0].add_(1e-3) for name in Statistics._fields[:4]},
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_kernel_is_kept_until_a_value_changes(change):
    x, kernel = operands((2, 5, 5), 3)
    norm, folded = Statistics(torch.randn(6), torch.rand(6), torch.randn(6), torch.randn(6), 0.01), FoldedConv()
    arguments = x, kernel, norm, 1, 1, "none", ()
    before, kept = folded(*arguments), folded._folded
    assert torch.equal(folded(*arguments), before) and folded._folded is kept
    CHANGES[change](kernel, norm)
    after = folded(*arguments)
    assert torch.equal(after, FoldedConv()(*arguments)) and not torch.equal(after, before)


@pytest.mark.parametrize(("size", "stride", "groups"), [(3, 1, 1), (3, 2, 1), (1, 1, 1), (3, 1, 32)])
def test_a_result_does_not_depend_on_earlier_sizes(size, stride, groups):
    torch.manual_seed(0)
    kernel, norm, folded = torch.randn(64, 128 // groups, size, size), Statistics(*torch.rand(4, 64), 0.1), FoldedConv()
    for n, side in (1, 33), (1, 4), (1, 5), (1, 40), (3, 41), (1, 90), (1, 33):
        arguments = torch.randn(n, 128, side, side), kernel, norm, stride, groups, "relu", ()
        assert torch.equal(folded(*arguments), FoldedConv()(*arguments))


@pytest.mark.skipif(not onednn._TELLS_LAYOUTS, reason="This PyTorch does not tell a packed kernel's layout.")
@pytest.mark.parametrize("size", [1, 3], ids=["direct", "Winograd"])
def test_a_new_size_keeps_the_kernel_only_if_it_wants_the_same_layout(size, monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.cpu.HAS_BEST_MKL", False)
    kernel, norm, folded = torch.randn(64, 128, size, size), Statistics(*torch.rand(4, 64), 0.01), FoldedConv()

    def kept_after(height, width):
        folded(torch.randn(1, 128, height, width), kernel, norm, 1, 1, "relu", ())
        return folded._folded

    first = kept_after(64, 64)
    assert kept_after(63, 64) is first
    monkeypatch.setattr(onednn, "_best_layout", lambda *sizes: b"another")
    assert kept_after(62, 64) is not first
