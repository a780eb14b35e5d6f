_base_ = "../_base_/imagenet.py"

model = dict(backbone=dict(type="CSPNet", arch="darknet53", out_indices=(3,)), head=dict(in_channels=1024))
