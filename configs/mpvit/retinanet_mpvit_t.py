_base_ = "retinanet_mpvit_s.py"

model = dict(
    backbone=dict(arch="tiny", drop_path_rate=0.1, init_cfg=dict(checkpoint="pretrained/mpvit_tiny.pth")),
    neck=dict(in_channels=[96, 176, 216, 216]),
)
