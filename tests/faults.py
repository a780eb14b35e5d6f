"""A hook that provokes real faults in a run. Configs name it through `custom_imports`."""

import os
import resource
import signal

from mmengine.hooks import Hook
from mmengine.registry import HOOKS


@HOOKS.register_module()
class FaultHook(Hook):
    """Strikes on one rank, in the iteration numbered `at`, counting from 1."""

    def __init__(self, fault, at, rank=0):
        self.fault, self.at, self.rank = fault, at, rank

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter + 1 == self.at and runner.rank == self.rank:
            getattr(self, self.fault)(getattr(runner.model, "module", runner.model))

    def sigterm(self, model):
        os.kill(os.getpid(), signal.SIGTERM)

    def sigusr1(self, model):
        os.kill(os.getpid(), signal.SIGUSR1)

    def sigkill(self, model):
        os.kill(os.getpid(), signal.SIGKILL)

    def crash(self, model):
        raise RuntimeError("this rank's own error")

    def poison_loss(self, model):
        parse_losses = model.parse_losses
        model.parse_losses = lambda losses: parse_losses({key: loss * float("nan") for key, loss in losses.items()})

    def poison_reported_loss(self, model):
        """The weights stay finite, as when a loss scaler skips every step."""
        parse_losses = model.parse_losses
        model.parse_losses = lambda losses: parse_losses({key: loss + float("inf") for key, loss in losses.items()})

    def fill_disk(self, model):
        """Writes past 100 kB fail from now on, as on a full disk."""
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

    def die_while_saving(self, model):
        self.fill_disk(model)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # The kernel ends the process in the middle of the write.


def fault(name, at, rank=0):
    """The config entries for `tiny_config`."""
    return dict(
        custom_imports__imports=["tests.faults"], custom_hooks=[dict(type="FaultHook", fault=name, at=at, rank=rank)]
    )
