import copy
import pickle

import pytest
import torch
from mmcv.cnn import fuse_conv_bn
from mmengine.model import revert_sync_batchnorm
from torch import nn

from mpvit_plugins import CSPNet
from mpvit_plugins.checkpoints.matching import find_network
from mpvit_plugins.engine.cost import measure
from mpvit_plugins.engine.onnx_export import export_onnx
from mpvit_plugins.errors import ConfigError
from mpvit_plugins.layers.csp_stage import FUSIONS

from ..benchmarks.cspnet import TIMM_NAMES, pair
from ..benchmarks.harness import kept_for_backward
from ..csp_helpers import SMALL, assert_same_maps, has_state, small, state_of
from ..helpers import SquashedNorm, relative_error

VARIANTS = [(f, fusion) for f in SMALL for fusion in FUSIONS if fusion != "none" or not f.startswith("res")]
PARAMETERS = dict(zip(TIMM_NAMES, [27_642_184, 41_609_928, 21_616_168, 20_569_896, 7_978_856], strict=True))


def image(*shape):
    return torch.randn(shape or (2, 3, 64, 96), generator=torch.Generator().manual_seed(1))


def backward(maps):
    sum(y.square().mean() for y in maps).backward()


def infer(model, x):
    with torch.no_grad():
        return model(x)


@pytest.mark.parametrize(("arch", "fusion"), TIMM_NAMES)
def test_equals_timm(arch, fusion, device):
    reference, maps, model = pair(arch, fusion, device)
    classifier = (model.out_channels[-1] + 1) * 1000
    assert sum(p.numel() for p in model.parameters()) + classifier == PARAMETERS[arch, fusion]
    reference.eval()
    x = image(1, 3, 75, 102).to(device)
    assert_same_maps(infer(model.eval(), x), infer(maps, x), 1e-4)

    # In float32, rounding moves a few inputs across the activation's kink, which changes their gradients.
    for training in (False, True):
        for network in (reference, model):
            network.double().train(training).zero_grad()
        theirs, ours = (image(2, 3, 40, 48).to(device).double().requires_grad_() for _ in range(2))
        expected, actual = maps(theirs), model(ours)
        assert_same_maps(actual, expected, 1e-6)
        backward(expected), backward(actual)
        assert relative_error(ours.grad, theirs.grad) < 1e-6
        gradients = {key: p.grad for key, p in reference.named_parameters() if p.grad is not None}
        gradients = find_network(model, gradients).network
        for key, parameter in model.named_parameters():
            assert (parameter.grad - gradients[key]).norm() < 1e-6 * gradients[key].norm() + 1e-10, key
    torch.testing.assert_close(dict(model.state_dict()), find_network(model, reference.state_dict()).network)


@pytest.mark.parametrize(("family", "fusion"), VARIANTS)
def test_every_variant_keeps_the_backbone_contract(family, fusion):
    model = small(family, fusion=fusion, in_channels=4, drop_path_rate=0.1)
    x = image(2, 4, 64, 96)
    backward(model(x))
    assert all(parameter.grad is not None for parameter in model.parameters())
    maps = infer(model.eval(), x)
    assert model.out_strides == [4, 8, 16, 32]
    for y, channels, stride in zip(maps, model.out_channels, model.out_strides, strict=True):
        assert y.shape == (2, channels, 64 // stride, 96 // stride) and y.is_contiguous()
    assert_same_maps(maps, model(x))


@pytest.mark.parametrize("fusion", ["both", "last", "first"])
def test_the_skip_half_avoids_the_blocks(fusion):
    stage, x = small("densenet", fusion=fusion).stages[0].eval(), image(1, 10, 4, 4)
    y = stage.blocks(x[:, 5:])
    y = torch.cat([x[:, :5], y if fusion == "first" else stage.inner(y)], 1)
    torch.testing.assert_close(stage(x), y if fusion == "last" else stage.outer(y))


@pytest.mark.parametrize("arch", ["darknet53", "densenet121", "densenet169", "densenet201"])
def test_the_csp_form_is_cheaper(arch):
    with torch.device("meta"):
        csp, plain = (measure(CSPNet(arch, fusion), torch.empty(1, 3, 224, 224)) for fusion in ("both", "none"))
    assert csp.macs < plain.macs


@pytest.mark.parametrize("kind", ["LeakyReLU", "ReLU", "Mish", "SiLU", "GELU"])
@pytest.mark.parametrize("family", ["darknet", "resnet", "densenet"])
def test_activations(family, kind):
    model = small(family, act_cfg=dict(type=kind, _scope_="mmdet")).eval()
    assert type(model.stem.entry.act).__name__ == kind
    maps = model(image())
    backward(maps)
    assert_same_maps(infer(model, image()), maps)


@pytest.mark.parametrize(
    "norm_cfg", [dict(type="GN", num_groups=2), dict(type="BN", affine=False), dict(type="SyncBN")]
)
def test_other_norms_on_a_large_image(norm_cfg):
    model = revert_sync_batchnorm(CSPNet(SMALL["darknet"], norm_cfg=norm_cfg)).eval()
    x = image(1, 3, 301, 259)
    assert_same_maps(infer(model, x), model(x))


@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (1, 3, 517, 300), (5, 3, 130, 131), (2, 3, 9, 8000)])
def test_inference_equals_the_plain_path_at_any_size(shape):
    model = small().eval()
    assert_same_maps(infer(model, image(*shape)), model(image(*shape)))


def test_training_without_gradients_uses_the_whole_batch():
    x = image(2, 3, 256, 200)
    assert_same_maps(infer(small(), x), small()(x))


@pytest.mark.parametrize("family", SMALL)
def test_with_cp_changes_only_memory(family):
    models, kept = [small(family, with_cp=with_cp, drop_path_rate=0.4) for with_cp in (False, True)], []
    for model in models:
        torch.manual_seed(2)
        backward(model(image()))
        kept.append(kept_for_backward(lambda model=model: copy.deepcopy(model)(image()), []))
        assert {int(count) for key, count in model.state_dict().items() if key.endswith("tracked")} == {1}
    assert has_state(models[1], state_of(models[0])) and kept[1] < kept[0]
    torch.testing.assert_close(*([parameter.grad for parameter in model.parameters()] for model in models))


@pytest.mark.parametrize("family", SMALL)
@pytest.mark.parametrize("side", [32, 96])
def test_a_vectorised_jacobian_equals_the_plain_one(family, side):
    options = dict(fusion="none") if family == "densenet" else {}
    arch = dict(family=family, depths=(2, 2), growth=16) if family == "densenet" else SMALL[family]
    model, x = CSPNet(arch, act_cfg=dict(type="SiLU"), out_indices=-1, **options).eval(), image(1, 3, side, side)
    jacobians = (
        torch.autograd.functional.jacobian(lambda x: model(x)[0].sin().sum(), x, vectorize=vectorize)
        for vectorize in (True, False)
    )
    assert relative_error(*jacobians) < 1e-4


def test_frozen_stages_and_norm_eval():
    model = small(frozen_stages=1, norm_eval=True, out_indices=(1, 2)).train()
    before = state_of(model)
    backward(model(image()))
    learning = {key.rsplit(".", key.count(".") - 1)[0] for key, p in model.named_parameters() if p.grad is not None}
    assert learning == {"stages.1", "stages.2"} and has_state(model, before)


def step(model):
    backward(model(image()))
    torch.optim.SGD(model.parameters(), lr=0.1).step()


def swap_like_ema(model):
    for ours, theirs in zip(model.state_dict().values(), small(seed=5).state_dict().values(), strict=True):
        ours.data.copy_(theirs)


@pytest.mark.parametrize(
    "change",
    [
        step,
        swap_like_ema,
        lambda model: model.load_state_dict(small(seed=5).state_dict()),
        lambda model: infer(model.train(), image()),
        lambda model: model.to(torch.bfloat16).float(),
        lambda model: model.stem.entry.conv.register_forward_hook(lambda module, inputs, y: -y),
        lambda model: vars(model.stem.entry.conv).update(dilation=(2, 2), padding=(2, 2)),
    ],
)
def test_inference_never_uses_stale_weights(change):
    model = small().eval()
    before = infer(model, image())
    change(model)
    after = infer(model.eval(), image())
    assert relative_error(after[0], before[0]) > 1e-4
    assert_same_maps(after, model(image()))


@pytest.mark.parametrize("family", SMALL)
def test_copies_and_fusing(family):
    model = small(family).eval()
    before, expected = state_of(model), infer(model, image())
    fused = fuse_conv_bn(copy.deepcopy(model))
    assert isinstance(fused.stem.entry.norm, nn.Identity) and has_state(model, before)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), fused):
        assert_same_maps(infer(other, image()), expected)
    assert_same_maps(fused(image()), expected)


@pytest.mark.parametrize("family", SMALL)
def test_autocast(family, device, half):
    model, x = small(family).to(device).eval(), image().to(device)
    with torch.autocast(device, half):
        maps = infer(model, x)
        loss = sum(y.float().mean() for y in copy.deepcopy(model).train()(x))
    loss.backward()
    assert maps[0].dtype == half
    assert_same_maps(maps, infer(model, x), 0.05)


@pytest.mark.parametrize("family", SMALL)
def test_onnx_serves_other_sizes(family, tmp_path):
    model = small(family).eval()
    outputs = [f"map{index}" for index in model.out_indices]
    assert export_onnx(model, 3, outputs, tmp_path / "model.onnx") < 1e-5


@pytest.mark.parametrize(
    ("family", "training", "with_cp", "backend"),
    [
        ("darknet", False, False, "eager"),
        pytest.param("resnet", True, True, "aot_eager", marks=pytest.mark.slow),
        pytest.param("densenet", True, False, "aot_eager", marks=pytest.mark.slow),
    ],
)
def test_compiles_to_one_graph_for_all_sizes(family, training, with_cp, backend):
    torch.compiler.reset()
    arch = {key: value[:2] if isinstance(value, tuple) else value for key, value in SMALL[family].items()}
    model = CSPNet(arch, out_indices=-1, with_cp=with_cp).train(training)
    plain, compiled = copy.deepcopy(model), torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for shape in [(2, 3, 64, 96), (2, 3, 128, 80)]:
        with torch.set_grad_enabled(training), torch._dynamo.config.patch(error_on_recompile=True):
            actual, expected = compiled(image(*shape)), plain(image(*shape))
        assert_same_maps(actual, expected)
        if training:
            backward(actual), backward(expected)
    torch.testing.assert_close(model.state_dict(), plain.state_dict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(arch="darknet"), "Choose darknet53, resnet50"),
        (dict(fusion="all"), "Unknown fusion"),
        (dict(arch="resnet50", fusion="none"), "Darknet and dense families"),
        (dict(arch=dict(family="vgg", depths=(1,))), "Unknown family"),
        (dict(arch=dict(family="darknet", depths=(1,), widths=(8,))), "2 or more"),
        (dict(arch=dict(family="resnet", depths=(1, 0), widths=(8, 8))), "positive whole"),
        (dict(arch=dict(family="resnet", depths=(1, 1), widths=(8,))), "each stage's width"),
        (dict(arch=dict(family="resnext", depths=(1,), widths=(96,))), "multiple of 64"),
        (dict(arch=dict(family="densenet", depths=(1,))), "growth rate"),
        (dict(act_cfg=dict(type="Mosh")), "no activation"),
        (dict(act_cfg=dict(type="LeakyReLU", slope=0.1)), "negative_slope"),
        (dict(drop_path_rate=1), "below 1"),
        (dict(depth=50), "_delete_=True"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ConfigError, match=message):
        CSPNet(**options)


def test_a_norm_with_its_own_forward_pass_is_not_folded():
    model, x = small("darknet"), torch.randn(2, 3, 64, 64)
    model.stem.entry.norm = SquashedNorm(model.stem.entry.conv.out_channels)
    assert_same_maps(infer(model.eval(), x), model(x))
