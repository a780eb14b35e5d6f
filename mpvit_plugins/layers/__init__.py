"""The modules that the networks are made of."""

import mmengine  # noqa: F401  Its first import registers the models, so it must not start inside one of their modules.
