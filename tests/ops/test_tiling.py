from itertools import count

import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.tiling import in_quadrants, self_ensemble, tiled_bands

KERNEL = torch.randn(1, 1, 9, 9, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def local(x):
    return F.interpolate(F.conv2d(x, KERNEL, padding=4), scale_factor=2)


def recording(sizes):
    def restore(x):
        sizes.append(tuple(x.shape[2:]))
        return F.interpolate(x, scale_factor=2)

    return restore


@pytest.mark.parametrize("size", [(1, 1), (1, 200), (31, 64), (65, 96), (97, 129), (250, 33)])
def test_a_local_network_does_not_notice_tiling(size):
    x, sizes = torch.randn(2, 1, *size, dtype=torch.float64), []
    torch.testing.assert_close(torch.cat(list(tiled_bands(local, x, 2, 64)), 2), local(x))
    torch.testing.assert_close(in_quadrants(local, x, 2), local(x))
    list(tiled_bands(recording(sizes), x, 2, 64))
    assert max(map(max, sizes)) <= 64


def test_tiles_that_disagree_leave_no_step():
    levels = count()
    bands = tiled_bands(lambda x: torch.full_like(x, next(levels) % 2), torch.zeros(1, 1, 200, 200), 1, 96)
    result = torch.cat(list(bands), 2)
    assert (result.min(), result.max()) == (0, 1)
    assert max(result.diff(dim=dim).abs().max() for dim in (2, 3)) < 0.07


@pytest.mark.parametrize(("size", "expected"), [((41, 60), [(30, 40)] * 4), ((580, 780), [(160, 210)] * 16)])
def test_quadrants_split_again_from_120000_pixels(size, expected):
    sizes = []
    in_quadrants(recording(sizes), torch.zeros(1, 1, *size), 2)
    assert sizes == expected


def test_self_ensemble_symmetrises_a_convolution():
    x = torch.randn(1, 1, 12, 17, dtype=torch.float64)
    kernel = sum(view.rot90(turns, (2, 3)) for view in (KERNEL, KERNEL.mT) for turns in range(4)) / 8
    torch.testing.assert_close(self_ensemble(local, x), F.interpolate(F.conv2d(x, kernel, padding=4), scale_factor=2))
