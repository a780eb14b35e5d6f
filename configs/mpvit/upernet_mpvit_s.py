_base_ = "../_base_/ade20k_upernet.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="MPViT",
        arch="small",
        drop_path_rate=0.2,
        norm_cfg=dict(type="SyncBN"),
        init_cfg=dict(type="Pretrained", checkpoint="pretrained/mpvit_small.pth"),
    ),
    decode_head=dict(in_channels=[128, 216, 288, 288]),
    auxiliary_head=dict(in_channels=288),
)
