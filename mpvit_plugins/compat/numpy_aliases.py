"""mmagic names `np.bool8`, which NumPy 2 removed."""

import numpy as np


def restore_bool8(_: object) -> bool:
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        return False
    vars(np)["bool8"] = np.bool_
    return True
