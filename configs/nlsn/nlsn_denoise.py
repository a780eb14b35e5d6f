# Removes Gaussian noise from colour pictures, with the small network. Choose the noise with --cfg-options sigma=50.
_base_ = "nlsn_small_x2.py"

scale = 1
model = dict(generator=dict(upscale_factor=scale))
noisy = dict(scale=scale, noise_sigma=25)
train_dataloader = dict(dataset=noisy)
val_dataloader = dict(dataset=noisy)
benchmarks = ["Set5", "Set14", "CBSD68", "Kodak24", "McMaster", "Urban100"]
loader = _base_.test_dataloader[0]
test_dataloader = [dict(loader, dataset=dict(loader.dataset, names=[name], **noisy)) for name in benchmarks]
test_evaluator = [dict(type="Evaluator", metrics=[dict(type="RestorationMetric", prefix=name)]) for name in benchmarks]
del noisy, loader, benchmarks
