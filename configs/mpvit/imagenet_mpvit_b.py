_base_ = "../_base_/imagenet.py"

model = dict(
    backbone=dict(type="MPViT", arch="base", out_indices=(3,), drop_path_rate=0.3),
    head=dict(in_channels=480),
)
