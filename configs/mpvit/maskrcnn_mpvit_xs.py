_base_ = "maskrcnn_mpvit_s.py"

model = dict(
    backbone=dict(arch="xsmall", drop_path_rate=0.1, init_cfg=dict(checkpoint="pretrained/mpvit_xsmall.pth")),
    neck=dict(in_channels=[128, 192, 256, 256]),
)
