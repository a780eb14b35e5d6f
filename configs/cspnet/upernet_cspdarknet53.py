_base_ = "../_base_/ade20k_upernet.py"

model = dict(
    # The input scaling and the activation are those of timm's weights.
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True),
    backbone=dict(
        _delete_=True,
        type="CSPNet",
        arch="darknet53",
        act_cfg=dict(type="LeakyReLU", negative_slope=0.01),
        norm_cfg=dict(type="SyncBN"),
        init_cfg=dict(type="Pretrained", checkpoint="timm/cspdarknet53.ra_in1k"),
    ),
    decode_head=dict(in_channels=[128, 256, 512, 1024]),
    auxiliary_head=dict(in_channels=512),
)
