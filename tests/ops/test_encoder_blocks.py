"""`attention_block` and `mlp_block`, whose backward passes are written by hand."""

import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.attention_block import AttentionWeights, attention_block
from mpvit_plugins.ops.drop_path import DropPath, add_branch, draw_drop_path
from mpvit_plugins.ops.mlp_block import MlpWeights, mlp_block

from ..helpers import relative_error

PATHS = 2


def linear(x, weight, bias):
    return torch.einsum("nhwpc,poc->nhwpo", x, weight.unflatten(0, (PATHS, -1))) + bias.view(PATHS, -1)


def norm(x, weight, bias):
    return F.layer_norm(x, x.shape[4:], eps=1e-6) * weight.view(PATHS, -1) + bias.view(PATHS, -1)


def attention(x, w):
    q, k, v = (t.reshape(len(x), -1, 8 * PATHS, x.shape[4] // 8) for t in linear(norm(x, *w[:2]), *w[2:4]).chunk(3, 4))
    content = torch.einsum("nlgd,nmgd,nmge->nlge", q, k.softmax(1), v) * q.shape[3] ** -0.5
    local = F.conv2d(v.reshape(*x.shape[:3], -1).permute(0, 3, 1, 2), *w[4:6], padding=3, groups=len(w.kernel))
    return linear((content + q * local.permute(0, 2, 3, 1).reshape(q.shape)).reshape(x.shape), *w[6:])


def mlp(x, w):
    return linear(F.gelu(linear(norm(x, *w[:2]), *w[2:4])), *w[4:])


class Case:
    def __init__(self, kind, width=16, device="cpu", shape=(2, 5, 3)):
        c = PATHS * width
        if kind == "attention":
            self.block, self.branch, self.weights = attention_block, attention, AttentionWeights
            shapes = [(3 * c, width), 3 * c, (c, 1, 7, 7), c, (c, width), c]
        else:
            self.block, self.branch, self.weights = mlp_block, mlp, MlpWeights
            shapes = [(2 * c, width), 2 * c, (c, 2 * width), c]
        shapes = [(*shape, PATHS, width), c, c, *shapes]
        self.leaves = [torch.randn(s, dtype=torch.float64, device=device).mul(0.3).requires_grad_() for s in shapes]

    def ours(self, drop, frugal, x, *weights):
        return self.block(x, self.weights(*weights), drop, frugal)

    def plain(self, drop, x, *weights):
        return x + self.branch(x, self.weights(*weights)) * (drop.mask * drop.scale if drop else 1)


kinds = pytest.mark.parametrize("kind", ["attention", "mlp"])
either_budget = pytest.mark.parametrize("frugal", [False, True], ids=["kept", "frugal"])


@pytest.fixture(params=[False, True], ids=["whole", "in place, slices and pairs"])
def either_path(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("mpvit_plugins.ops.head_products._MANY_TOKENS", 1)
        monkeypatch.setattr("mpvit_plugins.ops.factorized_attention.runs_on_onednn", lambda x: x.is_cpu)
        monkeypatch.setattr("mpvit_plugins.ops.mlp_block._CPU_SLICE", 1)
        monkeypatch.setattr("mpvit_plugins.ops.mlp_block._FEWEST_SLICE_TOKENS", 7)


@kinds
@either_budget
@pytest.mark.parametrize("dropping", [False, True])
@pytest.mark.parametrize("width", [16, 72])
def test_outputs_and_gradients_equal_the_formula(kind, frugal, dropping, width, either_path, device):
    case = Case(kind, width, device)
    mask = torch.tensor([1, 0, 1, 1], dtype=torch.float64, device=device).view(2, 1, 1, PATHS, 1)
    drop, grad = DropPath(mask, 1.25) if dropping else None, torch.randn_like(case.leaves[0])
    actual, expected = case.ours(drop, frugal, *case.leaves), case.plain(drop, *case.leaves)
    for _ in range(2):  # Backward may overwrite neither what it kept nor the gradient that it was given.
        results = ([y, *torch.autograd.grad(y, case.leaves, grad, retain_graph=True)] for y in (actual, expected))
        torch.testing.assert_close(*results)
    with torch.no_grad():
        torch.testing.assert_close(case.ours(drop, frugal, *case.leaves), expected)


@kinds
@either_budget
def test_gradcheck(kind, frugal, either_path):
    case = Case(kind, 8)
    assert torch.autograd.gradcheck(lambda *leaves: case.ours(None, frugal, *leaves), case.leaves, fast_mode=True)


@kinds
def test_each_gradient_is_right_with_all_else_frozen(kind, either_path):
    case = Case(kind)
    expected = torch.autograd.grad(case.plain(None, *case.leaves).sum(), case.leaves)
    for index, leaf in enumerate(case.leaves):
        inputs = [other if other is leaf else other.detach() for other in case.leaves]
        torch.testing.assert_close(torch.autograd.grad(case.ours(None, True, *inputs).sum(), leaf)[0], expected[index])


@kinds
@either_budget
def test_half_precision_gradients_stay_close(kind, frugal, half, device):
    case = Case(kind, 32, device, (2, 17, 19))
    leaves, grad = [leaf.detach().to(half).requires_grad_() for leaf in case.leaves], torch.randn_like(case.leaves[0])
    actual = torch.autograd.grad(case.ours(None, frugal, *leaves), leaves, grad.to(half))
    expected = torch.autograd.grad(case.plain(None, *case.leaves), case.leaves, grad)
    assert max(map(relative_error, actual, expected)) < 0.02


def test_drop_path_keeps_the_mean_and_is_drawn_for_each_path():
    x = torch.zeros(4000, 1, 1, 3, 1)
    kept = add_branch(x, x + 1, draw_drop_path(x, 0.24)).view(4000, 3)
    assert kept.mean() == pytest.approx(1, abs=0.02)
    assert (torch.corrcoef(kept.T) - torch.eye(3)).abs().max() < 0.06
