import os
from pathlib import Path

import pytest

import mpvit_plugins  # noqa: F401  The bridges must be in place before a test imports a toolbox.


@pytest.fixture(scope="session")
def real_data():
    """The folder of samples from public datasets, which is not part of this repository."""
    folder = Path(os.environ.get("MPVIT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs samples of real datasets: set MPVIT_TEST_DATA")
    return folder
