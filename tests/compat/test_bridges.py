"""Each bridge, beside the breakage that it mends."""

import multiprocessing
import pkgutil
import sys

import mmcv.ops
import pytest
import torch
from mmcv.ops import MultiScaleDeformableAttention, RoIAlign, batched_nms, nms
from mmcv.utils.ext_loader import check_ops_exist
from mmdet.models import FocalLoss, RPNHead, SingleRoIExtractor
from mmdet.models.losses import focal_loss
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.registry import init_default_scope
from mmengine.utils.dl_utils import mmcv_full_available

from mpvit_plugins import compat
from mpvit_plugins.errors import MissingPackageError

from ..helpers import run

current_stack = pytest.mark.skipif(not compat.uses_mmcv_lite(), reason="the compiled mmcv needs no bridge")


@current_stack
def test_without_us_the_toolboxes_do_not_import():
    assert "mmcv._ext" in run(sys.executable, "-c", "import mmcv.ops", fails=True)


@pytest.mark.skipif(compat.uses_mmcv_lite() or torch.__version__ >= "2.6", reason="needs the classic stack")
def test_the_classic_stack_is_left_untouched():
    assert compat.active == set()
    assert not hasattr(batched_nms, "__wrapped__")


@pytest.mark.parametrize(("offset", "kept"), [(0, [0, 1]), (1, [0])])
def test_nms_honours_the_offset(device, offset, kept):
    boxes = torch.tensor([[0.0, 0, 3, 3], [1, 0, 4, 3]], device=device)  # IoU 0.5, or 0.6 with the offset
    assert nms(boxes, torch.tensor([0.9, 0.8], device=device), 0.55, offset)[1].tolist() == kept


def test_roi_align_and_its_gradient(device):
    ramp = torch.arange(8.0, device=device).expand(1, 1, 8, 8).contiguous().requires_grad_()
    pooled = RoIAlign(2, spatial_scale=0.5)(ramp, torch.tensor([[0.0, 4, 4, 12, 12]], device=device))
    pooled.sum().backward()
    assert pooled.flatten().tolist() == [2.5, 4.5, 2.5, 4.5]
    assert ramp.grad.sum() == 4


@current_stack
def test_other_compiled_operators_name_themselves():
    with pytest.raises(MissingPackageError, match="softnms.*compiled mmcv"):
        mmcv.ops.soft_nms(torch.rand(2, 4), torch.rand(2))


@current_stack
def test_bf16_keeps_the_same_boxes_through_nms(device):
    corners = torch.rand(40, 2).repeat(10, 1) * 1000 + torch.rand(400, 2) * 4
    boxes, scores = torch.cat([corners, corners + 60], 1).bfloat16().to(device), torch.rand(400).bfloat16().to(device)
    arguments = torch.randint(80, (40,)).repeat(10).to(device), dict(type="nms", iou_threshold=0.5)
    expected = batched_nms(boxes.float(), scores.float(), *arguments)[1]
    assert torch.equal(batched_nms(boxes, scores, *arguments)[1], expected)
    assert len(batched_nms.__wrapped__(boxes, scores, *arguments)[1]) != len(expected)


@current_stack
def test_bf16_rounds_neither_rois_nor_anchors(device):
    init_default_scope("mmdet")
    extractor = SingleRoIExtractor(dict(type="RoIAlign", output_size=2), 1, [4])
    maps, rois = [torch.rand(1, 1, 8, 300).bfloat16().to(device)], torch.tensor([[0, 1001.0, 3, 1019, 21]]).to(device)
    assert torch.equal(extractor(maps, rois), extractor([maps[0].float()], rois))

    head = RPNHead(1, anchor_generator=dict(type="AnchorGenerator", scales=[3.3], ratios=[1.0], strides=[4]))
    cfg = ConfigDict(nms_pre=50, max_per_img=50, min_bbox_size=0, nms=dict(type="nms", iou_threshold=0.7))
    options = dict(batch_img_metas=[dict(img_shape=(32, 1200))], cfg=cfg)
    half = head.predict_by_feat(maps, [maps[0].repeat(1, 4, 1, 1)], **options)
    full = head.predict_by_feat([maps[0].float()], [maps[0].repeat(1, 4, 1, 1).float()], **options)
    assert torch.equal(half[0].bboxes, full[0].bboxes)


@current_stack
def test_focal_loss_takes_the_pytorch_form_on_the_cuda_route(device):
    logits, labels, weights = torch.randn(20, 5), torch.randint(6, (20,)), torch.rand(20)
    moved = [tensor.to(device) for tensor in (logits, labels, weights)]
    expected = FocalLoss()(logits, labels, weights, avg_factor=3)
    cuda_route = focal_loss.sigmoid_focal_loss(*moved, gamma=2.0, alpha=0.25, reduction="mean", avg_factor=3)
    torch.testing.assert_close([cuda_route.cpu(), FocalLoss()(*moved, avg_factor=3).cpu()], [expected, expected])


@current_stack
def test_deformable_attention_needs_no_compiled_operator(device):
    attention = MultiScaleDeformableAttention(16, 2, 1, 2, batch_first=True).eval()
    inputs = dict(query=torch.rand(1, 12, 16), reference_points=torch.rand(1, 12, 1, 2))
    inputs.update(spatial_shapes=torch.tensor([[3, 4]]), level_start_index=torch.tensor([0]))
    expected = attention(**inputs)
    output = attention.to(device)(**{name: value.to(device) for name, value in inputs.items()})
    torch.testing.assert_close(output.cpu(), expected)
    assert not mmcv.ops.multi_scale_deform_attn.IS_CUDA_AVAILABLE


@current_stack
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_fresh_worker_processes_get_the_bridges(method):
    worker = multiprocessing.get_context(method).Process(target=exec, args=("import mmcv.ops.nms",))
    worker.start()
    worker.join()
    assert worker.exitcode == 0


@current_stack
def test_mmengine_and_mmcv_see_that_no_operator_is_compiled():
    assert not mmcv_full_available()
    assert not check_ops_exist()
    assert pkgutil.find_loader("json") is not None
    assert ("find_loader:restore" in compat.active) == (sys.version_info >= (3, 14))


@pytest.mark.skipif(torch.__version__ < "2.6", reason="weights_only is not yet the default")
def test_torch_load_reads_mmengines_log_history(tmp_path):
    torch.save({"loss": HistoryBuffer([3.0, 1.0], [1, 1])}, path := tmp_path / "log.pth")
    assert torch.load(path)["loss"].statistics("mean") == 2
    assert "HistoryBuffer" in run(sys.executable, "-c", "import sys, torch; torch.load(sys.argv[1])", path, fails=True)


@current_stack
def test_mmpretrain_imports_beside_transformers_5():
    import mmpretrain.models

    if "multimodal:disable_if_broken" not in compat.active:
        pytest.skip("transformers is absent or older")
    assert not mmpretrain.utils.dependency.WITH_MULTIMODAL
