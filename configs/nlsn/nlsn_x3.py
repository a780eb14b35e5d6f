# Starts from the trained ×2 network, as in the paper.
_base_ = "nlsn_x2.py"

scale = 3
model = dict(
    generator=dict(upscale_factor=scale, init_cfg=dict(type="Pretrained", checkpoint="pretrained/model_x2.pt"))
)
train_dataloader = dict(dataset=dict(scale=scale))
val_dataloader = dict(dataset=dict(scale=scale))
test_dataloader = [dict(loader, dataset=dict(loader.dataset, scale=scale)) for loader in _base_.test_dataloader]
