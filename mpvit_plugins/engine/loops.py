"""Upstream's training loops, made to stop at any iteration and to resume from there exactly."""

import random
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop

from ..errors import DataError
from .batches import ResumableBatches


class _Stoppable:
    runner: Any
    val_begin: int
    val_interval: int
    stop_training: bool
    _iter: int
    _decide_current_val_interval: Any

    epoch_batches = 0  # How far into its epoch an epoch-based run is.
    _validated_at = -1

    def run(self) -> torch.nn.Module:
        self.runner.call_hook("before_train")
        self._train()
        self.runner.save_progress()
        self.runner.guard.raise_if_signalled(self.runner)
        self._validate()
        self.runner.call_hook("after_train")
        return self.runner.model

    def _train(self) -> None:
        raise NotImplementedError

    def _should_stop(self) -> bool:
        return self.stop_training or self.runner.guard.signalled or self._iter >= self.runner.stop_at

    def _seeded(self, loader: Any) -> Iterator[Any]:
        """The batches. Each iteration's randomness follows from its number, so a checkpoint need hold no generator."""
        batches = iter(loader)
        while True:
            seed = int(np.random.SeedSequence([self.runner.seed, self.runner.rank, self._iter]).generate_state(1)[0])
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            if (batch := next(batches, None)) is None:
                return
            yield batch

    def _validate_if_due(self, step: int) -> None:
        self._decide_current_val_interval()
        if step >= self.val_begin and step % self.val_interval == 0 and not self._should_stop():
            self._validate()

    def _validate(self) -> None:
        if self.runner.val_loop is not None and self._validated_at != self._iter:
            self.runner.val_loop.run()
            self._validated_at = self._iter


class IterLoop(_Stoppable, IterBasedTrainLoop):
    def __init__(self, runner: Any, dataloader: Any, **options: Any) -> None:
        loader = runner.build_train_dataloader(dataloader)
        # Upstream starts the loader here, which would use up batches before the resume point is known.
        super().__init__(runner, _Unstarted(dataset=loader.dataset), **options)
        self.dataloader, self._batches = loader, ResumableBatches(loader, endless=True)

    def _train(self) -> None:
        self.runner.call_hook("before_train_epoch")
        self._batches.skip = self._iter
        batches = self._seeded(self.dataloader)
        while self._iter < self._max_iters and not self._should_stop():
            self.runner.model.train()
            self.run_iter(next(batches))
            self._validate_if_due(self._iter)
        self.runner.call_hook("after_train_epoch")


class EpochLoop(_Stoppable, EpochBasedTrainLoop):
    def __init__(self, runner: Any, dataloader: Any, **options: Any) -> None:
        super().__init__(runner, runner.build_train_dataloader(dataloader), **options)
        self._batches = ResumableBatches(self.dataloader, endless=False)
        if not len(self._batches):
            raise DataError("The training data does not fill one batch. Lower train_dataloader.batch_size.")

    def _train(self) -> None:
        while self._epoch < self._max_epochs and not self._should_stop():
            self.runner.call_hook("before_train_epoch")
            self.runner.model.train()
            self._batches.skip = self.epoch_batches
            for index, batch in enumerate(self._seeded(self.dataloader), self.epoch_batches):
                self.epoch_batches = index + 1
                self.run_iter(index, batch)
                if self._should_stop() and self.epoch_batches < len(self._batches):
                    return
            self.epoch_batches = 0
            self.runner.call_hook("after_train_epoch")
            self._epoch += 1
            self._validate_if_due(self._epoch)


class _Unstarted(SimpleNamespace):
    def __iter__(self) -> Iterator[Any]:
        return iter(())
