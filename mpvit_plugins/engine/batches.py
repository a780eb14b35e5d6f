"""Starts a data loader in the middle of its data, without loading what is skipped."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import torch
from torch.utils.data import DataLoader

from ..errors import DataError


class ResumableBatches:
    """Takes the place of a loader's batch sampler. `endless` chains the epochs, for a loop that counts iterations."""

    def __init__(self, loader: DataLoader, endless: bool) -> None:
        self.batches: Any = loader.batch_sampler
        self.sampler: Any = getattr(self.batches, "sampler", self.batches)
        self.endless = endless
        self.skip = 0  # The next pass leaves out this many batches.
        vars(loader)["batch_sampler"] = self  # DataLoader refuses plain assignment.
        loader.generator = torch.Generator()  # Or starting a pass would draw from the model's generator.

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[int]]:
        skip, self.skip = self.skip, 0
        yield from islice(self._epochs() if self.endless else self.batches, skip, None)

    def _epochs(self) -> Iterator[list[int]]:
        for epoch in count():
            if hasattr(self.sampler, "set_epoch"):
                self.sampler.set_epoch(epoch)
            batch = None
            for batch in self.batches:
                yield batch
            if batch is None:
                raise DataError("The training data does not fill one batch. Lower train_dataloader.batch_size.")
