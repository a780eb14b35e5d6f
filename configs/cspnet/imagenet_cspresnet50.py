_base_ = "imagenet_cspdarknet53.py"

model = dict(backbone=dict(arch="resnet50"))
