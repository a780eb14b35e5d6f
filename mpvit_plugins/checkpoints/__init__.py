"""Reading checkpoints, ours and foreign, and loading them completely."""

import mmengine  # noqa: F401  Its first import registers the models, so it must not start inside one of their modules.
