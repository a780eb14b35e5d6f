# Trains in minutes on a CPU, from any folder of pictures.
_base_ = "nlsn_x2.py"

model = dict(generator=dict(mid_channels=32, num_blocks=8, num_hashes=2, chunk_size=36), test_cfg=dict(tiling=320))

train_dataloader = dict(batch_size=8, dataset=dict(names=[".", "T91", "DIV2K_train"], patch_size=24))
val_dataloader = dict(dataset=dict(names=["Set5", "DIV2K_valid", ".", "T91", "DIV2K_train"]))

train_cfg = dict(max_iters=5000, val_interval=1000)
optim_wrapper = dict(optimizer=dict(lr=2e-3, betas=(0.9, 0.99)))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=200, by_epoch=False),
    dict(type="CosineAnnealingLR", begin=200, end=5000, by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=8)
default_hooks = dict(checkpoint=dict(interval=1000), logger=dict(interval=200))
randomness = dict(seed=0)
