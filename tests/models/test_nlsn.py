import copy
import io
import pickle

import pytest
import torch
from mmengine.registry import MODELS

from mpvit_plugins import NLSN, load_weights
from mpvit_plugins.errors import CheckpointError, ConfigError, DataError

from ..benchmarks.harness import kept_for_backward
from ..helpers import parity_cases, parity_weights, relative_error
from ..parity import plain, recipe


def small(scale=2, **options):
    torch.manual_seed(0)
    return NLSN(scale, **{"mid_channels": 32, "num_blocks": 8, **options}).eval()


@pytest.mark.parametrize("case", parity_cases("nlsn"), ids=lambda case: f"{case['layout']}-{case['input']}")
def test_parity(case, device, tmp_path):
    model = MODELS.build(case["model"]).to(device).train(case["train"])
    torch.save(parity_weights(case["layout"], case["salt"]), tmp_path / "model.pt")
    load_weights(model, tmp_path / "model.pt")
    x = torch.from_numpy(recipe.draw("input", case["input"], case["salt"])).to(device).requires_grad_()
    with torch.no_grad():
        assert recipe.error(model(x).cpu().numpy(), case["outputs"][0]) < 1e-4
    if "input_grad" in case:
        model(x).square().mean().backward()
        assert recipe.error(x.grad.cpu().numpy(), case["input_grad"]) < 1e-4


def test_the_papers_parameter_count():
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in NLSN().parameters()) == 44_156_483


@pytest.mark.parametrize("attention", [None, "sparse"])
def test_checkpoints_for_pixels_up_to_255_load_exactly(attention):
    weights = parity_weights("nlsn_x2_c32b8")
    if attention is None:  # EDSR numbers its blocks from 0.
        places = {f"body.{old}.": f"body.{new}." for new, old in enumerate([*range(1, 9), 10])}
        body = {
            new + key.removeprefix(old): weights[key]
            for old, new in places.items()
            for key in weights
            if key.startswith(old)
        }
        weights = {key: value for key, value in weights.items() if not key.startswith("body.")} | body
    weights = {key: value * (255 if "_mean.bias" in key else 1) for key, value in weights.items()}
    model, x = small(attention=attention).double(), torch.rand(1, 3, 20, 22, dtype=torch.float64)
    weights = {key: value.double() for key, value in weights.items()}
    model.load_state_dict(weights)
    assert relative_error(model(x), plain.nlsn(weights, 255 * x) / 255) < 1e-6


def test_another_mean_is_refused():
    with pytest.raises(CheckpointError, match="mean"):
        small().load_state_dict(parity_weights("nlsn_x2_c32b8") | {"sub_mean.bias": torch.zeros(3)})


@pytest.mark.parametrize(("scale", "new"), [(1, set()), (3, {"upsampler.0"}), (4, {"upsampler.1"})])
def test_x2_weights_start_other_scales_but_cannot_be_scored_there(tmp_path, scale, new):
    path, source = tmp_path / "model_x2.pt", small()
    torch.save(parity_weights("nlsn_x2_c32b8"), path)
    load_weights(source, path)
    model = small(scale, init_cfg={"type": "Pretrained", "checkpoint": str(path)})
    model.init_weights()
    given = source.state_dict()
    changed = {key for key, value in model.state_dict().items() if not torch.equal(value, given.get(key, value + 1))}
    assert {key.rpartition(".")[0] for key in changed} == new
    with pytest.raises(CheckpointError, match="upscale_factor=2.*--pretrained"):
        load_weights(model, path)


@torch.no_grad()
def test_evaluation_gives_the_same_bytes_whatever_else_is_in_the_batch(device):
    model, x = small().to(device), torch.rand(3, 3, 35, 33).to(device)
    alone = model(x[1:2])
    assert torch.equal(model(x[1:2]), alone) and torch.equal(model(x)[1:2], alone)


@pytest.mark.parametrize("attention", ["sparse", "dense", None])
@pytest.mark.parametrize(("scale", "channels", "size"), [(1, 3, (17, 20)), (3, 1, (32, 33)), (4, 3, (1, 1))])
def test_shapes_and_gradients(attention, scale, channels, size):
    model = small(scale, attention=attention, in_channels=channels).train()
    y = model(torch.rand(2, channels, *size))
    y.sum().backward()
    assert y.shape == (2, channels, scale * size[0], scale * size[1]) and y.is_contiguous()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_half_precision_is_close_and_gives_float32_pixels(device, half):
    model, x = small(4).to(device), torch.cat([torch.rand(1, 3, 32, 32), torch.zeros(1, 3, 32, 32)]).to(device)
    with torch.autocast(device, half):
        y = model(x)
    y.sum().backward()
    assert y.dtype == torch.float32 and relative_error(y, model(x)) < 0.01
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_with_cp_keeps_less_and_changes_nothing():
    x, grads, kept = torch.rand(2, 3, 16, 20), [], []
    for with_cp in (False, True):
        model = small(num_blocks=32, with_cp=with_cp).train()
        model(x).square().sum().backward()
        grads.append([parameter.grad for parameter in model.parameters()])
        kept.append(kept_for_backward(lambda model=model: model(x), model.parameters()))
    torch.testing.assert_close(*grads)
    assert kept[1] < 0.4 * kept[0]


@torch.no_grad()
def test_changed_weights_count_at_once_and_copies_agree():
    model, x = small(4), torch.rand(1, 3, 32, 33)
    model(x)
    weights = parity_weights("nlsn_x4_c32b8")
    other = small(4)
    other.load_state_dict(weights)
    for ours, theirs in zip(model.parameters(), other.parameters(), strict=True):
        ours.data.copy_(theirs)  # As EMAHook does, which leaves no trace in the tensor's version.
    assert relative_error(model(x), plain.nlsn(weights, x)) < 1e-5
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin(x), model(x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"chunk_size": 9}, {"attention": "dense"}], ids=str)
@torch.no_grad()
def test_onnx_runs_at_other_sizes(options):
    runtime = pytest.importorskip("onnxruntime")
    model, file = small(4, **options), io.BytesIO()
    model.load_state_dict(parity_weights("nlsn_x4_c32b8"))
    tracer = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    torch.onnx.export(
        model, torch.rand(1, 3, 24, 24), file, input_names=["x"], dynamic_axes=axes, opset_version=17, **tracer
    )
    session = runtime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
    for shape in [(1, 3, 1, 1), (1, 3, 7, 9), (1, 3, 12, 12), (2, 3, 37, 41)]:
        x = torch.rand(shape)
        assert relative_error(torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), model(x)) < 1e-4


@pytest.mark.parametrize("options", [{"upscale_factor": 8}, {"attention": "local"}, {"num_blocks": 0}, {"rgb_std": 1}])
def test_bad_options_are_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        NLSN(**options)


@pytest.mark.parametrize("x", [torch.rand(1, 1, 8, 8), torch.rand(3, 8, 8), torch.zeros(1, 3, 8, 8, dtype=torch.uint8)])
def test_bad_inputs_are_refused(x):
    with pytest.raises(DataError, match="N, 3, H, W"):
        small()(x)
