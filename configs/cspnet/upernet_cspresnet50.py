_base_ = "upernet_cspdarknet53.py"

model = dict(backbone=dict(arch="resnet50", init_cfg=dict(checkpoint="timm/cspresnet50.ra_in1k")))
