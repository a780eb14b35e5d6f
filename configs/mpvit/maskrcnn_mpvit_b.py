_base_ = "maskrcnn_mpvit_s.py"

model = dict(
    backbone=dict(arch="base", drop_path_rate=0.4, init_cfg=dict(checkpoint="pretrained/mpvit_base.pth")),
    neck=dict(in_channels=[224, 368, 480, 480]),
)
