"""Reads a config file."""

import re
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from mmengine import Config, DictAction

from ..errors import ConfigError, MissingFileError, UserError
from ..integrations.toolbox import EXTRAS, require


def load_config(path: str, options: Sequence[str] = ()) -> Config:
    """`options` are --cfg-options, each KEY=VALUE."""
    if not Path(path).is_file():
        raise MissingFileError(f"The config '{path}' does not exist.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "pkg_resources is deprecated")
            cfg = Config.fromfile(path)
    except UserError:
        raise
    except Exception as error:  # A config is a program, and can fail in any way.
        if (missing := re.match(r"(\w+) is not installed", str(error))) and missing[1] in EXTRAS:
            require(missing[1])
        raise ConfigError(f"Cannot read the config '{path}': {type(error).__name__}: {error}") from error
    if "model" not in cfg:
        raise ConfigError(f"'{path}' has no `model`, so it is not a whole config.")
    # Otherwise yapf takes a second, four times at each start and once for each checkpoint. `fromfile` drops the option.
    vars(cfg)["_format_python_code"] = False
    for option in options:
        _merge(cfg, option)
    cfg.randomness = {"seed": None, **(cfg.get("randomness") or {})}  # The Runner fails on other entries alone.
    _import_us(cfg)
    return cfg


def _merge(cfg: Config, option: str) -> None:
    if "=" not in option:
        raise ConfigError(f"--cfg-options takes KEY=VALUE, not '{option}'.")
    parsed = Namespace()
    try:
        DictAction([], "values")(None, parsed, [option])
        cfg.merge_from_dict(parsed.values)
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"--cfg-options '{option}' does not fit the config: {error}") from error


def _import_us(cfg: Config) -> None:
    """The copy of the config in the work folder may name our classes."""
    custom = dict(cfg.get("custom_imports") or {})
    imports = custom.get("imports", [])
    imports = [imports] if isinstance(imports, str) else list(imports)
    cfg.custom_imports = {**custom, "imports": list(dict.fromkeys(["mpvit_plugins", *imports]))}
