_base_ = "../_base_/shapes.py"

arch = dict(family="darknet", depths=(1, 1, 2, 2, 1), widths=(16, 32, 64, 96, 128))
model = dict(backbone=dict(_delete_=True, type="CSPNet", arch=arch), neck=dict(in_channels=[32, 64, 96, 128]))
