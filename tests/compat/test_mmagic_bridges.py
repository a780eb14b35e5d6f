import sys
from importlib import import_module

import numpy as np
import pytest

from mpvit_plugins import compat
from mpvit_plugins.errors import MissingPackageError

from ..helpers import run

pytest.importorskip("mmagic")


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="NumPy 1 has the alias")
def test_mmagic_cannot_be_imported_without_the_alias():
    assert "bool8" in run(sys.executable, "-c", "import mmagic.utils", fails=True)
    assert import_module("mmagic.utils.trans_utils").dtype_range[np.bool_] == (False, True)


def test_an_editor_that_cannot_be_imported_fails_only_when_used():
    editors = import_module("mmagic.models.editors")
    assert editors.EDSRNet(3, 3, 8, 1).upscale_factor == 4
    if issubclass(editors.AnimateDiff, import_module("torch.nn").Module):
        pytest.skip("this diffusers still serves mmagic")
    assert "diffusion_editors:let_them_be_absent" in compat.active
    with pytest.raises(MissingPackageError, match="AnimateDiff needs older versions.*diffusers"):
        editors.AnimateDiff()


def test_a_fault_that_all_models_share_keeps_its_cause():
    script = (
        "import mpvit_plugins, diffusers.pipelines\n"
        "diffusers.pipelines.__all__ = ['AbsentPipeline']\n"
        "import mmagic.models"
    )
    assert "Absent" in run(sys.executable, "-c", script, fails=True).splitlines()[-1]
