import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from mpvit_plugins.ops import winograd
from mpvit_plugins.ops.conv import conv2d
from mpvit_plugins.ops.norm_conv import FoldedConv, Statistics

from ..helpers import relative_error


@pytest.fixture(params=[False, True], ids=["packed", "matrices"], autouse=True, scope="module")
def either_product(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mpvit_plugins.ops.cpu.HAS_BEST_MKL", request.param)
        yield


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 6), st.integers(1, 23), st.integers(1, 23), st.integers(1, 40), st.integers(1, 5), st.booleans())
def test_equals_the_plain_convolution_however_it_is_cut(n, height, width, tiles, channels_at_once, channels_last):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(n, 3, height, width), torch.randn(5, 3, 3, 3), torch.randn(5)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    with pytest.MonkeyPatch.context() as patch:
        for name, value in dict(_BAND=0, _FEWEST_TILES=tiles, _KERNEL=36 * 3 * channels_at_once).items():
            patch.setattr(winograd, name, value)
        result = winograd.WinogradConv(weight, x.shape)(x, bias)
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert relative_error(result, F.conv2d(x, weight, bias, padding=1)) < 1e-5


def test_conv2d_uses_it_for_wide_layers_with_little_rounding():
    torch.manual_seed(0)
    x, weight = torch.randn(1, 256, 35, 61), torch.randn(64, 256, 3, 3)
    result = conv2d(x, weight, activation="relu")
    assert torch.equal(result, winograd.WinogradConv(weight, x.shape)(x, None).relu())
    assert relative_error(result.double(), F.conv2d(x.double(), weight.double(), padding=1).relu()) < 3e-6


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_products_that_may_round_are_avoided_even_by_a_kept_kernel(precision):
    arguments = torch.randn(1, 128, 40, 40), torch.randn(64, 128, 3, 3), Statistics.of_bias(torch.randn(64)), 1, 1
    folded = FoldedConv()
    expected = folded(*arguments, "none", ())
    torch.set_float32_matmul_precision(precision)
    try:
        assert relative_error(folded(*arguments, "none", ()), expected) < 1e-5
    finally:
        torch.set_float32_matmul_precision("highest")
    assert folded._folded.conv.kernel.is_packed


@pytest.mark.parametrize("avx512", [False, True])
@pytest.mark.parametrize("wanted", [(0, 1, 2), (0,), (1,), (2,)])
@pytest.mark.parametrize("out", [64, 128])
def test_gradients_equal_the_plain_convolutions(out, wanted, avx512, monkeypatch):
    monkeypatch.setattr("mpvit_plugins.ops.trained_conv.HAS_AVX512", avx512)
    torch.manual_seed(0)
    inputs = torch.randn(2, 128, 21, 26), torch.randn(out, 128, 3, 3) / 34, torch.randn(out)
    leaves = [inputs[index].requires_grad_() for index in wanted]
    ours = conv2d(*inputs, activation="swish")
    with torch.no_grad():
        assert torch.equal(ours, conv2d(*inputs, activation="swish"))
    plain, grad = F.silu(F.conv2d(*(tensor.double() for tensor in inputs), padding=1)), torch.randn(ours.shape)
    assert max(map(relative_error, *(torch.autograd.grad(y, leaves, grad) for y in (ours, plain)))) < 1e-5


def test_a_gradient_penalty_has_the_right_gradient():
    torch.manual_seed(0)
    x, weight = torch.randn(1, 128, 32, 33, requires_grad=True), torch.randn(128, 128, 3, 3, requires_grad=True)
    results = []
    for y in conv2d(x, weight), F.conv2d(x, weight, padding=1):
        (slope,) = torch.autograd.grad(y.square().mean(), x, create_graph=True)
        results.append(torch.autograd.grad(slope.square().sum(), (x, weight)))
    assert max(map(relative_error, *results)) < 1e-5


def test_torch_func_and_a_plain_sum_get_the_same_gradient():
    torch.manual_seed(0)
    x, weight = torch.randn(1, 128, 32, 33, requires_grad=True), torch.randn(64, 128, 3, 3)
    (expected,) = torch.autograd.grad(conv2d(x, weight).sum(), x)
    assert relative_error(torch.func.grad(lambda x: conv2d(x, weight).sum())(x), expected) < 1e-5
    y, tangent = torch.func.jvp(lambda x: conv2d(x, weight), (x,), (x,))
    assert relative_error(tangent, y) < 1e-5


def test_a_batch_of_gradients_equals_each_alone():
    torch.manual_seed(0)
    leaves = torch.randn(1, 128, 32, 33, requires_grad=True), torch.randn(128, 128, 3, 3, requires_grad=True)
    y, grads = conv2d(*leaves), torch.randn(2, 1, 128, 32, 33)

    def backward(grad, **options):
        return torch.autograd.grad(y, leaves, grad, retain_graph=True, **options)

    expected = [torch.stack(each) for each in zip(*map(backward, grads), strict=True)]
    for batched in backward(grads, is_grads_batched=True), torch.vmap(backward)(grads):
        assert max(map(relative_error, batched, expected)) < 1e-5
