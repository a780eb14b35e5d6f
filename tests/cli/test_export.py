import numpy as np
import onnxruntime
import pytest
import torch
from mmengine import Config

from mpvit_plugins import config_path, load_weights
from mpvit_plugins.errors import ConfigError
from mpvit_plugins.integrations.toolbox import toolbox_for

from ..helpers import mpvit, relative_error

RGB = torch.randint(256, (1, 3, 75, 203), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)


def exported(config, checkpoint, folder, *arguments):
    mpvit("export", config, checkpoint, "--out", folder / "model.onnx", *arguments)
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"), providers=["CPUExecutionProvider"])
    return [torch.from_numpy(output) for output in session.run(None, {"image": RGB.numpy() / np.float32(255)})]


def loaded(config, checkpoint, classes=None):
    toolbox = toolbox_for(Config.fromfile(config))
    if classes:
        toolbox.set_classes(classes)
    load_weights(model := toolbox.build_model(), checkpoint)
    return model


def test_a_segmenter_equals_mmsegs_prediction(segmenter, tmp_path):
    (logits,) = exported(segmenter.config, segmenter.checkpoint, tmp_path)
    prediction = loaded(segmenter.config, segmenter.checkpoint).test_step(dict(inputs=[RGB[0].flip(0)]))[0]
    assert relative_error(logits[0], prediction.seg_logits.data) < 1e-4


def test_a_classifier_equals_mmpretrains_prediction(classifier, tmp_path):
    (logits,) = exported(classifier.config, classifier.checkpoint, tmp_path)
    model = loaded(classifier.config, classifier.checkpoint, ["blue", "green", "red"])
    assert relative_error(logits[0].softmax(0), model.test_step(dict(inputs=RGB.flip(1)))[0].pred_score) < 1e-4


def test_a_detector_offers_its_backbone(detector, tmp_path):
    with pytest.raises(ConfigError, match="whole MaskRCNN cannot be exported.*--backbone"):
        exported(detector.config, detector.checkpoint, tmp_path)
    model = loaded(detector.config, detector.checkpoint)
    expected = model.backbone((RGB - model.data_preprocessor.mean) / model.data_preprocessor.std)
    maps = exported(detector.config, detector.checkpoint, tmp_path, "--backbone")
    assert max(relative_error(a, e) for a, e in zip(maps, expected, strict=True)) < 1e-4


@pytest.mark.parametrize(
    "name", ["nlsn/nlsn_small_x2", "cspnet/imagenet_cspresnet50", "cspnet/imagenet_cspdensenet121"]
)
def test_the_other_networks_export(name, tmp_path):
    cfg = Config.fromfile(config_path(f"{name}.py"))
    model = toolbox_for(cfg).build_model()
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    (output,) = exported(cfg.filename, tmp_path / "weights.pth", tmp_path)
    if "nlsn" in name:
        assert relative_error(output, model.generator(RGB / 255)) < 1e-4
    else:
        assert relative_error(output[0].softmax(0), model.test_step(dict(inputs=RGB.flip(1)))[0].pred_score) < 1e-4
