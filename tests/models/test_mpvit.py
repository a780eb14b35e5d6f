import copy
import json
import pickle
from pathlib import Path

import pytest
import torch
from mmcv.cnn import fuse_conv_bn
from torch.nn.modules.batchnorm import _BatchNorm

from mpvit_plugins import MPViT, load_weights
from mpvit_plugins.errors import ConfigError
from mpvit_plugins.layers.multi_path_encoder import Position

from ..benchmarks.harness import kept_for_backward, operator_calls
from ..helpers import parity_cases, parity_weights, relative_error
from ..parity import plain, recipe
from ..tiny import ARCH

PARAMETERS = {"tiny": 5_843_736, "xsmall": 10_573_448, "small": 22_892_400, "base": 74_845_976}


def loss(outputs):
    return sum(output.float().square().mean() for output in outputs)


@pytest.fixture(scope="module")
def weights():
    return parity_weights("mpvit_tiny")


@pytest.fixture
def model(weights):
    model = MPViT("tiny")
    model.load_state_dict(weights, strict=False)
    return model.eval()


@pytest.mark.parametrize("case", parity_cases("mpvit"), ids=lambda case: f"{case['layout']}-{case['train']}")
def test_matches_the_authors_outputs(case, device, tmp_path):
    weights = parity_weights(case["layout"], case["salt"])
    torch.save({"model": weights}, tmp_path / "authors.pth")
    model = MPViT(case["model"]["arch"])
    load_weights(model, tmp_path / "authors.pth")
    x = torch.from_numpy(recipe.draw("input", case["input"], case["salt"])).to(device).requires_grad_(case["train"])
    with torch.set_grad_enabled(case["train"]):
        outputs = model.to(device).train(case["train"])(x)
    results = list(zip(outputs, case["outputs"], strict=True))
    if "logits" in case:
        logits = outputs[-1].cpu().mean((2, 3)) @ weights["cls_head.cls.weight"].T + weights["cls_head.cls.bias"]
        results.append((logits, case["logits"]))
    if "input_grad" in case:
        results.append((torch.autograd.grad(loss(outputs), x)[0], case["input_grad"]))
    assert max(recipe.error(value.detach().cpu().numpy(), record) for value, record in results) < 1e-4
    classifier = 1000 * (model.out_channels[-1] + 1)
    assert sum(parameter.numel() for parameter in model.parameters()) + classifier == PARAMETERS[case["model"]["arch"]]


@pytest.mark.parametrize("arch", PARAMETERS)
def test_the_checkpoint_format_is_unchanged(arch):
    """Users' checkpoints have these keys and shapes. A change needs a migration."""
    stored = json.loads(Path(__file__).with_name("mpvit_state_dicts.json").read_text())[arch]
    assert {key: "x".join(map(str, value.shape)) for key, value in MPViT(arch).state_dict().items()} == stored


@pytest.mark.parametrize("onednn", [True, False], ids=["onednn", "matrix products"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 5, 70), (3, 33, 47), (1, 290, 500)], ids=str)
def test_outputs_and_all_gradients_equal_the_plain_form(model, weights, shape, onednn, device):
    leaves = {
        k: value.to(device, copy=True).requires_grad_(k.endswith(("weight", "bias"))) for k, value in weights.items()
    }
    model, x = model.to(device), torch.rand(shape[0], 3, *shape[1:]).to(device)
    expected = plain.mpvit(leaves, x)
    loss(expected).backward()
    with torch.backends.mkldnn.flags(enabled=onednn):
        outputs = model(x)
        loss(outputs).backward()
        with torch.no_grad():
            outputs += model(x)
    assert max(relative_error(a, e) for a, e in zip(outputs, expected * 2, strict=True)) < 1e-4
    gradients = {key: leaf.grad for key, leaf in leaves.items() if leaf.grad is not None}
    gradients = MPViT.foreign_formats[0].translate(gradients, model)
    flat = [
        torch.cat([t.flatten() for t in side])
        for side in zip(*((p.grad, gradients[n]) for n, p in model.named_parameters()), strict=True)
    ]
    assert relative_error(*flat) < 1e-4
    assert all(
        torch.allclose(p.grad, gradients[n], atol=1e-5 + 1e-3 * gradients[n].abs().max())
        for n, p in model.named_parameters()
    )


def test_a_batch_in_parts_and_inference_in_bands_give_the_same_outputs_and_gradients(model, monkeypatch):
    x, results = torch.rand(2, 3, 530, 40, requires_grad=True), []
    for elements in (2**30, 1):
        for limit in ("_CPU_ELEMENTS", "_FEWEST_TOKENS"):
            monkeypatch.setattr(f"mpvit_plugins.layers.multi_path_encoder.{limit}", elements)
        monkeypatch.setattr("mpvit_plugins.ops.attention_block._CPU_BAND", elements)
        outputs = model(x)
        gradients = torch.autograd.grad(loss(outputs), [x, *model.parameters()])
        with torch.no_grad():
            results.append([*outputs, *model(x), gradients[0], torch.cat([g.flatten() for g in gradients[1:]])])
    assert 0 < max(relative_error(*pair) for pair in zip(*results, strict=True)) < 1e-4


def test_the_thread_count_changes_no_gradient(model, monkeypatch):
    x, results = torch.rand(1, 3, 204, 212, requires_grad=True), []
    monkeypatch.setattr("mpvit_plugins.ops.thread_products.IS_AMD", True)
    for threads in (1, 2, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        gradients = torch.autograd.grad(loss(model(x)), [x, *model.parameters()])
        results.append(torch.cat([g.flatten() for g in gradients]))
    assert all(0 < relative_error(result, results[0]) < 1e-4 for result in results[1:])


def test_half_precision_stays_finite_and_close(model, device, half):
    x = torch.rand(2, 3, 64, 96, device=device)
    expected = model.to(device)(x)
    with torch.autocast(device, half):
        outputs = model(x)
    loss(outputs).backward()
    assert max(relative_error(a, e) for a, e in zip(outputs, expected, strict=True)) < 0.03
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_the_outputs_are_what_the_attributes_say():
    model = MPViT(ARCH, in_channels=5, out_indices=(1, -1))
    outputs = model(torch.rand(2, 5, 64, 96))
    assert [tuple(o.shape) for o in outputs] == [(2, 24, 8, 12), (2, 32, 2, 3)]
    assert (model.out_channels, model.out_strides) == ([24, 32], [8, 32])
    assert all(output.is_contiguous() for output in outputs)


def test_checkpointing_changes_nothing_but_memory():
    first, second = (MPViT(ARCH, drop_path_rate=0.5, with_cp=with_cp) for with_cp in (False, True))
    second.load_state_dict(first.state_dict())
    x = torch.rand(4, 3, 64, 64)
    for model in (first, second):
        torch.manual_seed(1)
        loss(model(x)).backward()
    torch.testing.assert_close([p.grad for p in first.parameters()], [p.grad for p in second.parameters()])
    torch.testing.assert_close(first.state_dict(), second.state_dict())
    kept = [kept_for_backward(lambda model=model: model(x), model.parameters()) for model in (first, second)]
    assert kept[1] < kept[0]


def test_frozen_stages_and_norm_eval_keep_their_statistics():
    for options, fixed in [(dict(frozen_stages=1), ("stem.", "stages.0.")), (dict(norm_eval=True), ("",))]:
        model = MPViT(ARCH, **options).train()
        model(torch.rand(2, 3, 64, 64))
        for name, module in model.named_modules():
            if isinstance(module, _BatchNorm):
                assert module.num_batches_tracked == (not name.startswith(fixed))
                assert module.weight.requires_grad == ("norm_eval" in options or not name.startswith(fixed))


def test_drop_path_rises_over_the_layers():
    model = MPViT("small", drop_path_rate=0.24)
    layers = [layer for stage in model.stages for layer in stage.encoder.layers]
    assert [layer.drop_path_rate for layer in layers] == pytest.approx([0.02 * i for i in range(13)])
    position = Position(torch.zeros(864, 1, 3, 3), torch.zeros(864), has_residual=False)
    x = torch.randn(1, 864, 1, 1).expand(400, -1, -1, -1)
    for training, untouched in [(True, 0.24**2), (False, 0)]:  # Both branches of a path are dropped.
        y = layers[-1].train(training)(x, position, (torch.zeros(864, 1, 7, 7), torch.zeros(864)))
        assert (y == x).view(1200, -1).all(1).float().mean() == pytest.approx(untouched, abs=0.02)


def test_initialisation_follows_the_paper():
    stage = MPViT("base").stages[3]
    deviations = {
        stage.encoder.layers[0].qkv: 0.02,
        stage.embed[0].depthwise: (2 / (9 * 480)) ** 0.5,
        stage.local.depthwise.conv: (2 / 9) ** 0.5,
        stage.interaction.conv: (2 / 480) ** 0.5,
    }
    for module, deviation in deviations.items():
        assert module.weight.std().item() == pytest.approx(deviation, rel=0.05)


def _swap_like_ema(model, other):
    for mine, theirs in zip(model.state_dict(keep_vars=True).values(), other.state_dict().values(), strict=True):
        mine.data.copy_(theirs)


def _take_a_step(model, _):
    loss(model.train()(torch.rand(2, 3, 40, 40))).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    model.eval()


@pytest.mark.parametrize(
    "change",
    [lambda model, other: model.load_state_dict(other.state_dict()), _swap_like_ema, _take_a_step],
    ids=["load_state_dict", "EMA swap", "optimiser step"],
)
def test_inference_never_serves_stale_weights(change, either_small_map_path):
    model, x = MPViT(ARCH).eval(), torch.rand(1, 3, 48, 48)
    with torch.no_grad():
        before = model(x)[-1]
    change(model, MPViT(ARCH))
    with torch.no_grad():
        after, exact = model(x)[-1], model.double()(x.double())[-1]
    assert relative_error(after, exact) < 1e-4 < relative_error(before, exact)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), fuse_conv_bn])
@torch.no_grad()
def test_copies_and_fusion_keep_the_outputs(model, clone, either_small_map_path):
    x = torch.rand(1, 3, 40, 56)
    expected = model(x)[-1]
    assert relative_error(clone(model)(x)[-1], expected) < 1e-4


@pytest.mark.skipif(torch.__version__ < "2.4", reason="dynamic shapes need a recent PyTorch")
def test_compiles_as_one_graph_for_all_sizes():
    graphs = []
    model = MPViT(ARCH, drop_path_rate=0.1)
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=lambda g, _: graphs.append(g) or g)
    for shape in [(2, 3, 96, 128), (4, 3, 161, 107)]:
        x = torch.rand(shape)
        results = [(torch.manual_seed(0), function(x)[-1])[1] for function in (compiled, model)]
        assert relative_error(*results) < 1e-4
    assert len(graphs) == 1


def test_compiles_with_dynamic_sizes_where_graphs_may_break():
    model = MPViT({**ARCH, "layers": (1, 1, 1, 1)}, out_indices=1)
    compiled = torch.compile(model, dynamic=True, backend="eager")
    for shape in [(2, 3, 32, 48), (3, 3, 41, 27)]:
        x = torch.rand(shape)
        assert relative_error(compiled(x)[0], model(x)[0]) < 1e-4


def test_hooks_may_overwrite_an_encoders_output():
    model, x, results = MPViT(ARCH), torch.rand(2, 3, 64, 64), []
    for hook in (lambda *call: call[2] * 2, lambda *call: call[2].mul_(2)):
        with model.stages[0].encoder.register_forward_hook(hook):
            results.append(torch.autograd.grad(loss(model(x)), list(model.parameters())))
    torch.testing.assert_close(*results)


def test_backward_reaches_every_weight_through_a_functional_gradient():
    model, x = MPViT(ARCH).eval(), torch.rand(2, 3, 64, 64)
    name, weight = next((name, p) for name, p in model.named_parameters() if name.endswith("qkv.weight"))
    expected = torch.autograd.grad(loss(model(x)), [weight, *model.parameters()])
    grad, value = torch.func.grad_and_value(lambda w: loss(torch.func.functional_call(model, {name: w}, x)))(weight)
    actual = grad, *torch.autograd.grad(value, list(model.parameters()))
    assert relative_error(*(torch.cat([g.flatten() for g in grads]) for grads in (actual, expected))) < 1e-4


def test_stays_within_its_budgets_of_launches_and_memory():
    weights, model, x = parity_weights("mpvit_small"), MPViT("small"), torch.rand(2, 3, 256, 256, requires_grad=True)
    baseline = kept_for_backward(
        lambda: plain.mpvit({k: v.requires_grad_(k.endswith("weight")) for k, v in weights.items()}, x, True),
        weights.values(),
    )
    for onednn in (True, False):  # Without it, the steps are a GPU's.
        with torch.backends.mkldnn.flags(enabled=onednn):
            assert kept_for_backward(lambda: model(x), model.parameters()) < 0.55 * baseline
    with torch.no_grad(), torch.backends.mkldnn.flags(enabled=False):
        assert operator_calls(lambda: model.eval()(x[:1])) <= 450


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(arch="huge"), "Unknown arch 'huge'. Choose tiny, xsmall, small, base"),
        (dict(depth=50, style="pytorch"), "depth=50.*_delete_=True"),
        (dict(pretrained="open-mmlab://resnet50_v1c"), "model.pretrained=None"),
        (dict(arch=dict(paths=(2,))), "has the keys paths, layers, widths, mlp_ratio"),
        (dict(arch={**ARCH, "widths": (16, 20, 24, 32)}), "multiples of the 8"),
        (dict(arch={**ARCH, "layers": (1, 1)}), "one entry for each stage"),
        (dict(out_indices=(1, 4)), "from 0 to 3"),
        (dict(frozen_stages=5), "frozen_stages=5"),
        (dict(drop_path_rate=1.0), "below 1"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ConfigError, match=message):
        MPViT(**options)


@pytest.mark.parametrize("side", [16, 48, 224])
def test_an_empty_batch_gives_empty_maps(model, side):
    outputs = model(torch.rand(0, 3, side, side))
    assert [y.shape[:3] for y in outputs] == [y[:0].shape[:3] for y in model(torch.rand(1, 3, side, side))]


def test_it_is_a_frozen_teacher_inside_torch_func_at_changing_sizes(model):
    teacher = torch.no_grad()(lambda x: model(x)[-1].square().mean())
    for x in torch.rand(1, 3, 96, 96), torch.rand(1, 3, 128, 128):
        torch.testing.assert_close(torch.func.grad(lambda w, x: w * teacher(x))(torch.ones(()), x), teacher(x))
