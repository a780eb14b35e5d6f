import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from mpvit_plugins.ops.bands import in_bands


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 4), st.integers(1, 300), st.integers(1, 9), st.integers(1, 2000))
def test_bands_equal_the_whole(n, height, width, pixels):
    def function(x):
        return F.avg_pool2d(F.avg_pool2d(F.avg_pool2d(F.pad(x, [1] * 4), 3, 1), 3, 2, 1), 3, 1, 1)

    x = torch.rand(n, 2, height + 4, width + 4, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(in_bands(function, x, 2, 4, pixels), function(x))
