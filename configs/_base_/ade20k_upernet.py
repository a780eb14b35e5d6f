# UperNet with the MPViT paper's ADE20K recipe. A config adds the backbone and the heads' in_channels.
_base_ = "mmseg::upernet/upernet_r50_4xb4-160k_ade20k-512x512.py"
custom_imports = dict(imports=["mpvit_plugins"])

norm_cfg = dict(_delete_=True, type="SyncBN", requires_grad=True)
model = dict(
    pretrained=None,
    decode_head=dict(type="FastUPerHead", norm_cfg=norm_cfg),
    auxiliary_head=dict(norm_cfg=norm_cfg),
)
train_dataloader = dict(batch_size=2)
auto_scale_lr = dict(enable=False, base_batch_size=16)
optimizer = None
optim_wrapper = dict(_delete_=True, type="OptimWrapper", optimizer=dict(type="AdamW", lr=6e-5, weight_decay=0.01))
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-6, end=1500, by_epoch=False),
    dict(type="PolyLR", power=1.0, eta_min=0.0, end=160000, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(interval=4000, max_keep_ckpts=3))
