_base_ = "upernet_cspdarknet53.py"

model = dict(
    backbone=dict(arch="resnext50", init_cfg=dict(checkpoint="timm/cspresnext50.ra_in1k")),
    decode_head=dict(in_channels=[256, 512, 1024, 2048]),
    auxiliary_head=dict(in_channels=1024),
)
