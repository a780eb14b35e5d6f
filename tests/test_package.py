import ast
import sys
from importlib.util import resolve_name

import pytest

import mpvit_plugins
from mpvit_plugins.errors import MissingFileError

from .helpers import ROOT, run

LAYERS = ["compat", "ops", "checkpoints", "layers", "models", "integrations", "engine", "leaderboards", "cli"]
TOOLBOXES = {"mmdet", "mmseg", "mmagic", "mmpretrain"}


def imports(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way_and_toolboxes_stay_in_their_place(layer):
    later = tuple(f"mpvit_plugins.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    forbidden = set() if layer in ("compat", "integrations") else TOOLBOXES
    if layer == "ops":
        forbidden = forbidden | {"mmengine", "mmcv"}
    names = [(path.name, name) for path in (ROOT / "mpvit_plugins" / layer).rglob("*.py") for name in imports(path)]
    assert names
    assert [(file, name) for file, name in names if name.startswith(later) or name.split(".")[0] in forbidden] == []


def test_works_when_every_toolbox_is_broken(tmp_path):
    for name in TOOLBOXES:
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('broken')")
    program = (
        "import sys, mpvit_plugins.cli\n"
        "assert 'torch' not in sys.modules\n"
        "from mpvit_plugins.checkpoints.loader import load_weights\n"
        "from mmengine.registry import MODELS\n"
        "assert MODELS.get('MPViT') is mpvit_plugins.MPViT and 'FastUPerHead' in MODELS\n"
        "print(MODELS.build(dict(type='MPViT', arch='tiny')).out_channels)"
    )
    assert "[96, 176, 216, 216]" in run(sys.executable, "-c", program, PYTHONPATH=tmp_path)


def test_imports_without_mmcv_or_a_toolbox_and_says_what_to_install():
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({[*TOOLBOXES, 'mmcv']}))\nfrom mpvit_plugins import *\nMPViT()"
    )
    assert "such as [det] or [all]" in run(sys.executable, "-c", program, fails=True)


def test_an_unknown_config_name_is_refused():
    with pytest.raises(MissingFileError, match="no config named 'mpvit/nope.py'"):
        mpvit_plugins.config_path("mpvit/nope.py")
