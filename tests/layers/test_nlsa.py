import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mpvit_plugins import NonLocalSparseAttention
from mpvit_plugins.errors import ConfigError
from mpvit_plugins.ops.memory import peak_memory

from ..benchmarks.harness import kept_for_backward
from ..helpers import relative_error
from ..parity import plain


def as_plain(layer):
    names = {"conv_match": layer.query, "conv_assembly": layer.value}
    return {f"a.{name}.0.{leaf}": tensor for name, conv in names.items() for leaf, tensor in conv.named_parameters()}


def assert_equals_plain(layer, x, **options):
    outputs = layer(x), plain.nlsa(as_plain(layer), "a", x, **options)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]) for y in outputs))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(2, 9), st.integers(1, 6), st.integers(-1, 1), st.integers(1, 4), st.integers(1, 3))
@example(144, 2, 1, 4, 1)
@example(2, 129, 1, 2, 1)
def test_equals_the_plain_form_around_chunk_boundaries(chunk, chunks, extra, rounds, images):
    torch.manual_seed(0)
    layer = NonLocalSparseAttention(12, rounds, chunk, res_scale=0.1, seed=3).double().eval()
    x = (5 * torch.randn(images, 12, 1, max(chunk, chunk * chunks + extra), dtype=torch.float64)).requires_grad_()
    assert_equals_plain(layer, x, seed=3, rounds=rounds, chunk=chunk)


@pytest.mark.parametrize("shape", [(1, 64, 37, 61), (3, 64, 48, 48)], ids=str)
def test_outputs_and_gradients_at_training_sizes(shape, device, monkeypatch):
    monkeypatch.setattr(torch, "randn_like", lambda rotations: rotations)
    layer = NonLocalSparseAttention(64, res_scale=0.1).to(device, torch.float64)
    x = torch.randn(shape).to(device, torch.float64).requires_grad_()
    assert_equals_plain(layer, x, seed=0)


@pytest.mark.parametrize("size", [(1, 1), (11, 13)])
def test_below_one_chunk_every_pixel_attends_to_every_pixel(size):
    layer = NonLocalSparseAttention(8, res_scale=0.1).double().eval()
    x = torch.randn(2, 8, *size, dtype=torch.float64)
    torch.testing.assert_close(layer(x), plain.nlsa(as_plain(layer), "a", x, 0, chunk=size[0] * size[1]))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("shape", [(1, 8, 1, 1), (1, 8, 13, 1), (3, 12, 5, 7), (2, 256, 25, 27)], ids=str)
@torch.no_grad()
def test_inference_keeps_the_layout_and_follows_changed_weights(shape, layout):
    torch.manual_seed(0)
    pixels = shape[2] * shape[3]  # One chunk, so that rounding cannot move a pixel to another.
    layer = NonLocalSparseAttention(shape[1], chunk_size=pixels, res_scale=0.1).eval()
    x = torch.randn(shape).contiguous(memory_format=layout)
    for _ in range(2):
        y = layer(x)
        assert y.is_contiguous(memory_format=layout)
        assert relative_error(y - x, plain.nlsa(as_plain(layer), "a", x, 0, chunk=pixels) - x) < 1e-4
        for parameter in layer.parameters():
            parameter.data.mul_(-1.5)


def test_training_draws_rotations_from_pytorchs_generator():
    layer, x = NonLocalSparseAttention(16, chunk_size=8), torch.randn(2, 16, 12, 12)
    torch.manual_seed(0)
    first, second = layer(x), layer(x)
    torch.manual_seed(0)
    assert torch.equal(layer(x), first) and not torch.equal(first, second)
    assert list(layer.state_dict()) == ["query.weight", "query.bias", "value.weight", "value.bias"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("chunk", [16, None])
@pytest.mark.parametrize("level", [0, 1e4])
def test_stays_finite_on_black_and_on_large_activations(dtype, chunk, level, device):
    if dtype == torch.float16 and torch.__version__ < "2.2":
        pytest.skip("this PyTorch has no float16 convolution on the CPU")
    torch.manual_seed(0)
    layer = NonLocalSparseAttention(64, chunk_size=chunk).to(device, dtype)
    torch.nn.init.zeros_(layer.query.bias)
    level *= 1 if dtype == torch.float16 else 1e8
    x = (level * torch.randn(2, 64, 9, 9)).to(device, dtype).requires_grad_()
    y = layer(x)
    assert y.dtype == dtype and y.isfinite().all()
    assert torch.autograd.grad(y.float().mean() / max(1, level), x)[0].isfinite().all()


def test_backward_keeps_no_scores():
    layer, x = NonLocalSparseAttention(64), torch.randn(1, 64, 48, 48, requires_grad=True)
    assert kept_for_backward(lambda: layer(x), layer.parameters()) < 3.5 * 4 * x.numel()


def test_runs_on_the_meta_device_so_it_never_reads_a_value():
    layer = NonLocalSparseAttention(16, chunk_size=8).to("meta")
    x = torch.empty(3, 16, 9, 9, device="meta", requires_grad=True)
    assert torch.autograd.grad(layer(x).sum(), x)[0].shape == x.shape


@pytest.mark.parametrize("toolbox", ["mmdet", "mmseg"])
def test_is_a_resnet_plugin(toolbox):
    plugin = {"cfg": {"type": "NonLocalSparseAttention", "chunk_size": 16}, "position": "after_conv2"}
    resnet = pytest.importorskip(f"{toolbox}.models.backbones").ResNet
    model = resnet(50, base_channels=8, stem_channels=8, plugins=[plugin])
    outputs = model(torch.randn(2, 3, 64, 48))
    outputs[-1].square().sum().backward()
    assert all(output.is_contiguous() for output in outputs)
    assert model.layer1[0].nlsa.query.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("options", [{"chunk_size": 0}, {"num_hashes": 1.5}, {"reduction": 9}])
def test_bad_options_are_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        NonLocalSparseAttention(8, **options)


@torch.no_grad()
def test_images_that_share_a_transformed_kernel_come_out_as_they_do_alone():
    layer, x = NonLocalSparseAttention(256).eval(), torch.randn(3, 256, 32, 33)
    for _ in range(2):
        assert torch.equal(layer(x), torch.cat([layer(image) for image in x.split(1)]))
        layer.query.weight.data.neg_()


def test_an_empty_batch():
    assert NonLocalSparseAttention(16)(torch.randn(0, 16, 13, 13)).shape == (0, 16, 13, 13)


@torch.no_grad()
def test_hashing_never_holds_the_projections_of_all_pixels():
    layer, x = NonLocalSparseAttention(16, num_hashes=8).eval(), torch.randn(1, 16, 160, 160)
    assert peak_memory(lambda: layer(x), "cpu") < 4 * 160**2 * 8 * 64 / 2
