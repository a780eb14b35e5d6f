import gc
import os
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from mmengine import DefaultScope

from mpvit_plugins.integrations.det.shapes import draw_dataset  # The bridges are in place from here on.

from . import tiny
from .helpers import mpvit

RESIZE = dict(type="Resize", scale=(64, 64))


@pytest.fixture(scope="session")
def real_data():
    """The folder of samples from public datasets, which is not part of this repository."""
    folder = Path(os.environ.get("MPVIT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs samples of real datasets: set MPVIT_TEST_DATA")
    return folder


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.backends.cudnn.allow_tf32 = False
    return request.param


@pytest.fixture(params=[torch.bfloat16, torch.float16], ids=str)
def half(request, device):
    if (device, request.param) == ("cpu", torch.float16) and torch.__version__ < "2.3":
        pytest.skip("this PyTorch has no fp16 autocast on CPUs")
    return request.param


@pytest.fixture(params=[False, True], ids=["small maps plain", "small maps folded"])
def either_small_map_path(request, monkeypatch):
    """On most CPUs, one small image would never reach the folded kernels."""
    monkeypatch.setattr("mpvit_plugins.ops.few_pixel_conv.HAS_SLOW_PRODUCTS", request.param)


@pytest.fixture(params=[1, 2, 3], ids="{} threads".format)
def any_thread_count(request, monkeypatch):
    """Work is divided as for this many threads, though the tests run on one."""
    monkeypatch.setattr("mpvit_plugins.ops.thread_products.IS_AMD", True)
    monkeypatch.setattr(torch, "get_num_threads", lambda: request.param)


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Each dataset that upstream builds runs the garbage collector, which would walk through all imported modules."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated():
    """Each test starts with the same random state, and outside the toolbox of the test before."""
    torch.manual_seed(0)
    DefaultScope._instance_dict.clear()


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A COCO-format dataset, in a folder whose name has a space and an accent."""
    folder = tmp_path_factory.mktemp("data") / "formes géométriques"
    draw_dataset(folder, train=12, val=5, size=64)
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    tiny.draw_scenes(folder := tmp_path_factory.mktemp("scenes"))
    return folder


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    tiny.draw_classes(folder := tmp_path_factory.mktemp("colours"))
    return folder


class Trained(NamedTuple):
    config: Path
    checkpoint: Path
    work: Path


def _train(factory, name, data, classes, iterations, *arguments, **options):
    work = factory.mktemp(name)
    options.update(param_scheduler=None, optim_wrapper__optimizer__lr=3e-3)
    config = tiny.tiny_config(name, work, data, classes, **options)
    mpvit("train", config, "--work-dir", work / "run", "--max-iters", iterations, *arguments)
    return Trained(config, Path((work / "run/last_checkpoint").read_text()), work / "run")


@pytest.fixture(scope="session")
def detector(tmp_path_factory, shapes):
    """Trained just long enough to score above zero, like the next two."""
    return _train(
        tmp_path_factory, "maskrcnn_mpvit_s", shapes, tiny.SHAPES, 80, model__rpn_head__anchor_generator__scales=[4]
    )


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory, scenes):
    steps = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), RESIZE, dict(type="PackSegInputs")]
    return _train(tmp_path_factory, "upernet_mpvit_s", scenes, None, 40, train_dataloader__dataset__pipeline=steps)


@pytest.fixture(scope="session")
def classifier(tmp_path_factory, colours):
    steps = [dict(type="LoadImageFromFile"), RESIZE, dict(type="PackInputs")]
    plain = dict(
        model__train_cfg=None,
        train_dataloader=dict(batch_size=9, sampler=dict(type="DefaultSampler"), dataset=dict(pipeline=steps)),
    )
    plain.update(train_cfg__val_interval=99, default_hooks__checkpoint__interval=99)
    data = "--train-data", colours, "--val-data", colours
    return _train(tmp_path_factory, "imagenet_mpvit_t", None, None, 30, *data, **plain)
