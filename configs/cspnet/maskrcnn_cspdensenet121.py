# No CSPDenseNet weights are published: imagenet_cspdensenet121.py makes them.
_base_ = "maskrcnn_cspdarknet53.py"

model = dict(
    backbone=dict(
        arch="densenet121",
        act_cfg=dict(_delete_=True, type="ReLU"),
        init_cfg=dict(checkpoint="pretrained/cspdensenet121.pth"),
    )
)
