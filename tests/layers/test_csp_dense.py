import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from mpvit_plugins.engine.cost import measure
from mpvit_plugins.layers.csp_dense import dense_stages
from mpvit_plugins.layers.csp_parts import Parts


def block(channels, growth, depth, fusion):
    """A dense block or a partial one, without transitions."""
    (stage,) = dense_stages(channels, growth, [[0] * depth], fusion, Parts({"type": "BN"}, {"type": "ReLU"}))
    stage.inner = stage.outer = stage.final = None
    return stage


class Watcher(TorchDispatchMode):
    """Follows the bytes that operators' results hold."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, torch.Tensor) and not operator.is_view:  # A view can be of a weight.
                self.live[StorageWeakRef(tensor.untyped_storage())] = tensor.untyped_storage().nbytes()
        self.live = {storage: size for storage, size in self.live.items() if not storage.expired()}
        self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.mark.parametrize(("c", "d", "m"), [(64, 32, 6), (10, 3, 7)])
def test_cio_equals_the_papers_formulas(c, d, m):
    x = torch.rand(1, c, 5, 4)
    within_layers = 2 * 4 * d * m  # The formulas count a layer as one convolution, so its bottleneck is left out.
    dense, partial = (measure(block(c, d, m, fusion), x).cio / 20 - within_layers for fusion in ("none", "both"))
    assert dense == c * m + (m * m + m) * d / 2
    assert partial == (c * m + (m * m + m) * d) / 2


def test_peak_training_memory_is_linear_in_depth():
    peaks = {}
    for depth in (16, 32, 64):
        stage, x = block(8, 4, depth, "both"), torch.rand(2, 8, 24, 24, requires_grad=True)
        with Watcher() as watcher:
            stage(x).sum().backward()
        peaks[depth] = watcher.peak
    assert peaks[64] - peaks[32] == pytest.approx(2 * (peaks[32] - peaks[16]), rel=0.01)


def test_backward_repeats_no_convolution(monkeypatch):
    stage, x = block(32, 4, 3, "both"), torch.rand(2, 32, 24, 24, requires_grad=True)
    with FlopCounterMode(display=False) as counter, monkeypatch.context() as patch:
        patch.setattr("mpvit_plugins.layers.weights._GLOBAL_HOOKS", [])  # The counter's would turn the fast paths off.
        y = stage(x)
        forward = counter.get_total_flops()
        y.sum().backward()
    assert counter.get_total_flops() == 3 * forward > 0


@pytest.mark.skipif(torch.__version__ < "2.4", reason="checkpointing under vmap needs a recent PyTorch")
def test_a_batch_of_gradients_equals_each_alone():
    x = torch.rand(2, 32, 6, 6, requires_grad=True)
    y = block(32, 4, 2, "both")(x)
    grads = torch.randn(2, *y.shape)

    def backward(grad):
        return torch.autograd.grad(y, x, grad, retain_graph=True)[0]

    torch.testing.assert_close(torch.vmap(backward)(grads), torch.stack([backward(grad) for grad in grads]))


def test_a_global_hook_sees_every_convolution():
    stage, seen = block(32, 4, 2, "both"), set()
    with torch.nn.modules.module.register_module_forward_hook(lambda module, *_: seen.add(module)):
        stage(torch.rand(2, 32, 6, 6))
    assert sum(isinstance(module, torch.nn.Conv2d) for module in seen) == 4
