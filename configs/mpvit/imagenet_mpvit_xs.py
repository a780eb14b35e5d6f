_base_ = "../_base_/imagenet.py"

model = dict(
    backbone=dict(type="MPViT", arch="xsmall", out_indices=(3,), drop_path_rate=0.0),
    head=dict(in_channels=256),
)
