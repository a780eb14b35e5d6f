"""Mistakes that the user can fix. The command line prints these without a traceback."""


class UserError(Exception):
    """The message names the cause and the fix."""


class ConfigError(UserError, ValueError):
    """A config key or an argument is wrong."""


class CheckpointError(UserError, ValueError):
    """A checkpoint is unreadable or does not fit the model."""


class BackboneOnlyError(CheckpointError):
    """A checkpoint would fill a model's backbone, but not its heads."""


class DataError(UserError, ValueError):
    """A dataset or an input picture is wrong."""


class MissingFileError(UserError, FileNotFoundError):
    """A file or folder is not where it should be."""


class MissingPackageError(UserError, ImportError):
    """A toolbox or another optional package is not installed."""


class TrainingError(UserError, RuntimeError):
    """A run cannot go on without losing something."""


class Preempted(Exception):
    """A signal ended the run, after it had saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number
