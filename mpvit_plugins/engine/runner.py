"""mmengine's Runner, with strict loading, safe saving and exact resumption, on GPUs or CPUs."""

import math
import warnings
from pathlib import Path
from typing import Any

import torch
from mmengine import runner
from mmengine.dist import broadcast
from mmengine.hooks import CheckpointHook, Hook
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import HOOKS, LOOPS, Registry
from torch.nn.modules.batchnorm import _BatchNorm

from ..atomic import replacing
from ..checkpoints.files import read_checkpoint
from ..checkpoints.loader import fill, fit_weights, unwrapped
from ..errors import ConfigError
from .guard import RunGuard
from .loader_workers import shield_workers
from .loops import EpochLoop, IterLoop
from .plot import PlotHook
from .precision import CpuAmpOptimWrapper
from .ranks import on_cpu
from .resume import ResumePoint, keeping_configured_rates
from .saving import SafeCheckpointHook
from .scores import MetricsFileHook

_LOOPS = {runner.IterBasedTrainLoop: IterLoop, runner.EpochBasedTrainLoop: EpochLoop}


class Runner(runner.Runner):
    stop_at: float = math.inf  # Training ends at this iteration, without changing the schedule.
    resume_point: ResumePoint | None = None
    _training = False

    def train(self) -> torch.nn.Module:
        self._training = True
        try:
            return super().train()
        finally:
            self.guard.release_signals()

    # Building

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: torch.nn.Module) -> Any:
        # A depthwise kernel and its channels-last gradient differ only in the stride of an axis of length 1.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
        if self.distributed and on_cpu():  # There DDP takes no device, and SyncBN does not run.
            unused = self.cfg.get("find_unused_parameters", False)
            default = {"broadcast_buffers": False, "find_unused_parameters": unused}
            model_wrapper_cfg = {**(model_wrapper_cfg or default), "device_ids": None}
            model = revert_sync_batchnorm(model)
        return super().wrap_model(model_wrapper_cfg, model)

    def register_hooks(self, default_hooks: Any = None, custom_hooks: Any = None) -> None:
        hooks = {"checkpoint": {"type": "CheckpointHook", "interval": 1}, **(default_hooks or {})}
        if isinstance(saving := hooks["checkpoint"], dict) and _resolved(HOOKS, saving) is CheckpointHook:
            hooks["checkpoint"] = {**saving, "type": SafeCheckpointHook}
        self.guard = RunGuard()
        ours = [self.guard, MetricsFileHook(), PlotHook(), _ScoreWhatIsSaved()]
        super().register_hooks(hooks, [*(custom_hooks or []), *ours])

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict):
            options = dict(loop)
            default = EpochLoop if options.pop("by_epoch", False) else IterLoop
            if ours := _LOOPS.get(_resolved(LOOPS, options)) if "type" in options else default:
                loop = {**options, "type": ours}
        built = super().build_train_loop(loop)
        self.guard.can_stop = isinstance(built, IterLoop | EpochLoop)
        if not self.guard.can_stop and self.stop_at < math.inf:
            raise ConfigError(f"--max-iters cannot stop a {type(built).__name__}. Shorten train_cfg instead.")
        return built

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: Any = None) -> None:
        if auto_scale_lr and "base_batch_size" in auto_scale_lr:  # Upstream leaves accumulation out of the batch.
            steps = getattr(optim_wrapper, "_accumulative_counts", 1)
            auto_scale_lr = {**auto_scale_lr, "base_batch_size": auto_scale_lr["base_batch_size"] / steps}
        super().scale_lr(optim_wrapper, auto_scale_lr)

    @staticmethod
    def build_dataloader(dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False) -> Any:
        if not isinstance(dataloader, dict):
            return dataloader
        if not dataloader.get("num_workers"):  # PyTorch refuses these without workers.
            dataloader = {**dataloader, "persistent_workers": False, "prefetch_factor": None}
        loader = runner.Runner.build_dataloader(dataloader, seed, diff_rank_seed)
        shield_workers(loader)
        return loader

    def build_train_dataloader(self, dataloader: Any) -> Any:
        return self.build_dataloader(dataloader, self.seed, self._randomness_cfg.get("diff_rank_seed", False))

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        if isinstance(optim_wrapper, dict) and optim_wrapper.get("type") == "AmpOptimWrapper" and on_cpu():
            optim_wrapper = {**optim_wrapper, "type": CpuAmpOptimWrapper}
        return super().build_optim_wrapper(optim_wrapper)

    def build_evaluator(self, evaluator: Any) -> Any:
        evaluator = super().build_evaluator(evaluator)
        for metric in getattr(evaluator, "metrics", ()):
            metric.collect_device = "gpu"  # Over the process group. "cpu" needs a folder that all nodes share.
        return evaluator

    def _maybe_compile(self, target: str) -> None:
        if self.cfg.get("compile_backbone"):  # Upstream's `compile` takes in the heads, and crashes on R-CNNs.
            backbone = unwrapped(self.model).get_submodule(self.cfg.compile_backbone)
            backbone.forward = torch.compile(backbone.forward, dynamic=True)  # type: ignore[method-assign]
        super()._maybe_compile(target)

    # Loading and saving

    def load_or_resume(self) -> None:
        if self.resume_point:
            with keeping_configured_rates(self):
                self.resume(self.resume_point.path)
            self.train_loop.epoch_batches = self.resume_point.checkpoint["meta"].get("epoch_batches", 0)
            self.resume_point = None
        super().load_or_resume()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint = self.resume_point.checkpoint if self.resume_point else read_checkpoint(filename)
        starting = self._training and not self.resume_point
        self._resume = bool(self.resume_point)  # EMAHook reads it.
        fitted = fit_weights(self.model, checkpoint["state_dict"], filename, pretrained=starting)
        checkpoint["state_dict"] = {**unwrapped(self.model).state_dict(), **fitted}
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        fill(self.model, checkpoint["state_dict"])
        self._has_loaded = True
        self.logger.info(f"Loaded '{filename}'.")
        return checkpoint

    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, meta: Any = None, **kwargs: Any) -> None:
        self.guard.check_before_saving(self)
        meta = {**(meta or {}), "epoch_batches": getattr(self.train_loop, "epoch_batches", 0)}
        if self.rank or "://" in out_dir:  # Only rank 0 writes, and object stores are atomic already.
            super().save_checkpoint(out_dir, filename, *args, meta=meta, **kwargs)
            return
        with replacing(Path(out_dir, filename)) as part:
            super().save_checkpoint(str(part.parent), part.name, *args, meta=meta, **kwargs)

    def save_progress(self) -> None:
        for hook in self.hooks:
            if isinstance(hook, SafeCheckpointHook):
                hook.save_progress(self, finished=self.iter >= self.max_iters)


def _resolved(registry: Registry, cfg: dict[str, Any]) -> Any:
    """The class that a config names, whether by name, with a scope, or as the class itself."""
    kind = cfg.get("type")
    return registry.get(kind) if isinstance(kind, str) else kind


class _ScoreWhatIsSaved(Hook):
    """Without SyncBN each rank has BatchNorm statistics of its own, and checkpoints hold those of rank 0."""

    def before_val(self, runner: Any) -> None:
        for module in runner.model.modules():
            for buffer in module.buffers() if isinstance(module, _BatchNorm) else ():
                broadcast(buffer)
