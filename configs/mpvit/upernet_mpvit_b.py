_base_ = "upernet_mpvit_s.py"

model = dict(
    backbone=dict(arch="base", drop_path_rate=0.4, init_cfg=dict(checkpoint="pretrained/mpvit_base.pth")),
    decode_head=dict(in_channels=[224, 368, 480, 480]),
    auxiliary_head=dict(in_channels=480),
)
