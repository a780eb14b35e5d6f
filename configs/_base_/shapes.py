# A Mask R-CNN with small heads that learns the quickstart's shapes from scratch, on a CPU. A config adds the backbone.
_base_ = ["mmdet::_base_/models/mask-rcnn_r50_fpn.py", "coco_1x.py"]

width = 48
model = dict(
    neck=dict(out_channels=width),
    rpn_head=dict(in_channels=width, feat_channels=width, anchor_generator=dict(scales=[4])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=width, finest_scale=20, roi_layer=dict(sampling_ratio=1)),
        bbox_head=dict(in_channels=width, fc_out_channels=256, num_classes=3),
        mask_roi_extractor=dict(out_channels=width, finest_scale=20, roi_layer=dict(sampling_ratio=1)),
        mask_head=dict(in_channels=width, conv_out_channels=width, num_convs=2, num_classes=3),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=200, max_per_img=100), rcnn=dict(sampler=dict(num=48))),
    test_cfg=dict(rpn=dict(nms_pre=200, max_per_img=50), rcnn=dict(max_per_img=20)),
)

metainfo = dict(classes=("triangle", "square", "circle"))
for loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    loader.update(batch_size=4, num_workers=0, persistent_workers=False)
    loader.dataset.metainfo = metainfo
    for step in loader.dataset.pipeline:
        if step.type == "Resize":
            step.scale = (128, 128)
del loader, step

auto_scale_lr = dict(base_batch_size=4)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=30, by_epoch=False),
    dict(type="CosineAnnealingLR", begin=200, by_epoch=False),
]
train_cfg = dict(max_iters=400)
randomness = dict(seed=0)
