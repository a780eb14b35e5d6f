from mpvit_plugins import config_path
from mpvit_plugins.engine.config import load_config


def test_randomness_needs_no_seed():
    cfg = load_config(config_path("mpvit/maskrcnn_mpvit_s.py"), ["randomness.deterministic=True"])
    assert cfg.randomness == dict(seed=None, deterministic=True)
