_base_ = "mmdet::deformable_detr/deformable-detr_r50_16xb2-50e_coco.py"
custom_imports = dict(imports=["mpvit_plugins"])

model = dict(
    backbone=dict(
        _delete_=True,
        type="MPViT",
        arch="small",
        out_indices=(1, 2, 3),
        drop_path_rate=0.0,
        norm_cfg=dict(type="SyncBN"),
        init_cfg=dict(type="Pretrained", checkpoint="pretrained/mpvit_small.pth"),
    ),
    neck=dict(in_channels=[216, 288, 288], norm_cfg=dict(_delete_=True, type="GN", num_groups=32)),
)
auto_scale_lr = dict(enable=False, base_batch_size=16)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=3))
