# The paper's network and recipe.
_base_ = "mmagic::edsr/edsr_x2c64b16_1xb16-300k_div2k.py"
custom_imports = dict(imports=["mpvit_plugins"])

model = dict(
    type="TiledEditModel",
    generator=dict(_delete_=True, type="NLSN", upscale_factor=2),
    test_cfg=dict(tiling="quadrants"),  # As the authors score.
)

# Without workers, a resumed run draws the same patches. Cutting them from the cache takes little time.
loader = dict(num_workers=0, sampler=dict(type="DefaultSampler", shuffle=False))
dataset = dict(type="RestorationDataset", data_root="data", scale=2, pipeline=[dict(type="PackInputs")])
train_dataloader = dict(
    batch_size=2, num_workers=0, dataset=dict(dataset, _delete_=True, names=["DIV2K_train", "."], patch_size=48)
)
val_dataloader = dict(
    loader, _delete_=True, dataset=dict(dataset, names=["Set5", "DIV2K_valid", "DIV2K_train", "."], max_pictures=10)
)
val_evaluator = dict(metrics=[dict(type="RestorationMetric")])

benchmarks = ["Set5", "Set14", "B100", "Urban100", "Manga109", "DIV2K_valid"]
test_dataloader = [dict(loader, dataset=dict(dataset, names=[name])) for name in benchmarks]
test_evaluator = [dict(type="Evaluator", metrics=[dict(type="RestorationMetric", prefix=name)]) for name in benchmarks]
del loader, dataset, benchmarks

train_cfg = dict(max_iters=1_000_000)
param_scheduler = dict(milestones=[200_000, 400_000, 600_000, 800_000])
auto_scale_lr = dict(enable=False, base_batch_size=16)

randomness = dict(seed=None, diff_rank_seed=True)  # Or mmagic's own Runner would give all ranks the same patches.
experiment_name = None
work_dir = None
default_hooks = dict(checkpoint=dict(out_dir=None, max_keep_ckpts=3, save_best="PSNR", rule="greater"))
custom_hooks = []  # Upstream's saves every validation picture.
