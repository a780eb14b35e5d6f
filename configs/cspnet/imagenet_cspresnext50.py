_base_ = "imagenet_cspdarknet53.py"

model = dict(backbone=dict(arch="resnext50"), head=dict(in_channels=2048))
