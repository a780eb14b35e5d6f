_base_ = "../_base_/shapes.py"

model = dict(backbone=dict(_delete_=True, type="MPViT", arch="tiny"), neck=dict(in_channels=[96, 176, 216, 216]))
train_cfg = dict(max_iters=300)
