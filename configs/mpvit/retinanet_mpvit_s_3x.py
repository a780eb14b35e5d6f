_base_ = ["mmdet::_base_/models/retinanet_r50_fpn.py", "../_base_/coco_boxes_3x.py"]

model = dict(
    backbone=dict(
        _delete_=True,
        type="MPViT",
        arch="small",
        drop_path_rate=0.2,
        norm_cfg=dict(type="SyncBN"),
        init_cfg=dict(type="Pretrained", checkpoint="pretrained/mpvit_small.pth"),
    ),
    neck=dict(in_channels=[128, 216, 288, 288]),
)
