import struct

import pytest
from mmengine import Config

from mpvit_plugins import config_path
from mpvit_plugins.engine.input_scaling import check_input_scaling
from mpvit_plugins.errors import ConfigError

DARKNET = dict(mean=[0, 0, 0], std=[255, 255, 255])


@pytest.fixture
def darknet_file(tmp_path):
    (tmp_path / "yolov4.conv.137").write_bytes(struct.pack("<3iq", 0, 2, 5, 0))
    return str(tmp_path / "yolov4.conv.137")


def test_pretrained_weights_need_their_scaling(darknet_file):
    cfg = Config.fromfile(config_path("cspnet/maskrcnn_cspdarknet53.py"))
    check_input_scaling(cfg)
    cfg.model.data_preprocessor.update(DARKNET)
    with pytest.raises(ConfigError, match=r"timm/cspdarknet53.*mean=\[123.675"):
        check_input_scaling(cfg)
    cfg.model.backbone.init_cfg.checkpoint = darknet_file
    check_input_scaling(cfg)
    cfg.model.data_preprocessor.bgr_to_rgb = False
    with pytest.raises(ConfigError, match="conversion to RGB"):
        check_input_scaling(cfg)


def test_a_tested_darknet_file_needs_its_scaling(darknet_file):
    cfg = Config.fromfile(config_path("cspnet/imagenet_cspdarknet53.py"))
    cfg.load_from = darknet_file
    with pytest.raises(ConfigError, match=r"yolov4.conv.137.* In data_preprocessor, set mean=\[0, 0, 0\]"):
        check_input_scaling(cfg)
    cfg.data_preprocessor.update(DARKNET)
    check_input_scaling(cfg)
