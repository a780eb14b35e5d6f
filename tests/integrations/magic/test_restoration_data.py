import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mpvit_plugins.errors import ConfigError, DataError, MissingFileError
from mpvit_plugins.integrations.magic.cache import DecodedPairs
from mpvit_plugins.integrations.magic.dataset import RestorationDataset
from mpvit_plugins.integrations.magic.pairs import Pair

from ...nlsn_helpers import photo, repeated, save, write_set


@pytest.mark.parametrize(
    ("name", "hr", "lr", "ending"),
    [
        ("DIV2K_train", "DIV2K_train_HR", "DIV2K_train_LR_bicubic/X3", "x{}"),
        ("DIV2K_valid", "DIV2K/DIV2K_valid_HR", "DIV2K/DIV2K_valid_LR_bicubic/X3", "x{}"),
        ("Set5", "benchmark/Set5/HR", "benchmark/Set5/LR_bicubic/X3", "x{}"),
        ("B100", "BSD100/GTmod12", "BSD100/LRbicx3", ""),
        ("Set5", "Set5", None, ""),
        (".", "HR", None, ""),
        (".", "", None, ""),
    ],
)
def test_layouts(tmp_path, name, hr, lr, ending):
    write_set(tmp_path / hr, lr and tmp_path / lr, 3, ending)
    dataset = RestorationDataset(str(tmp_path), 3, [name])
    assert len(dataset) == 2 and dataset.source.lr == (lr and tmp_path / lr)
    assert dataset[1]["img"].shape == (21, 18, 3) and np.array_equal(dataset[1]["gt"], photo(64, 56, 1)[:63, :54])


def test_patches_match_and_cover_every_place_and_turn(tmp_path):
    lr = np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
    save(tmp_path / "LR_bicubic/X2/ax2.png", lr)
    save(tmp_path / "HR/a.png", repeated(lr))
    dataset = RestorationDataset(str(tmp_path), 2, patch_size=2)
    random.seed(0)
    samples = [dataset[0] for _ in range(600)]
    assert all(np.array_equal(repeated(sample["img"]), sample["gt"]) for sample in samples)
    assert len({sample["img"].tobytes() for sample in samples}) == 6 * 8


def test_noise_is_new_for_patches_and_fixed_for_scoring(tmp_path):
    save(tmp_path / "a.png", np.zeros((64, 64, 3), np.uint8))
    patches, whole = (RestorationDataset(str(tmp_path), 1, patch_size=size, noise_sigma=25) for size in (64, None))
    assert np.array_equal(whole[0]["img"], whole[0]["img"]) and not np.array_equal(patches[0]["img"], patches[0]["img"])
    assert whole[0]["img"].std() == pytest.approx(25, rel=0.03) and not patches[0]["gt"].any()


def test_small_pictures_are_skipped_with_a_count(tmp_path, logged):
    write_set(tmp_path, sizes=[(40, 40), (39, 80), (1, 1)])
    assert len(RestorationDataset(str(tmp_path), 2, patch_size=20)) == 1
    assert "Skipped 2 of 3 pictures" in logged()
    with pytest.raises(DataError, match="42×42"):
        RestorationDataset(str(tmp_path), 2, patch_size=21)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lr: lr.unlink(), "0001.png' has no partner such as .*0001x2.png"),
        (lambda lr: save(lr, photo(31, 28)), "0001x2.png' is 28×31, but .*0001.png' is 56×64"),
        (lambda lr: lr.write_bytes(lr.read_bytes()[:99]), "0001x2.png' is damaged"),
        (lambda lr: save(lr.with_suffix(".bmp"), photo(32, 28)), "Both .*0001x2.bmp"),
        (lambda lr: [path.unlink() for path in lr.parent.iterdir()], "X2' holds no pictures"),
    ],
)
def test_faults_are_named_and_leave_no_cache(tmp_path, cache_folder, damage, message):
    write_set(tmp_path / "HR", tmp_path / "LR_bicubic/X2")
    damage(tmp_path / "LR_bicubic/X2/0001x2.png")
    with pytest.raises((DataError, MissingFileError), match=message):
        RestorationDataset(str(tmp_path), 2, patch_size=8)
    assert not list(cache_folder.glob("*.pixels"))


def test_denoising_refuses_an_lr_folder_that_it_would_not_read(tmp_path):
    write_set(tmp_path)
    with pytest.raises(ConfigError, match="lr_folder"):
        RestorationDataset(str(tmp_path), 1, lr_folder=str(tmp_path))


def test_an_empty_folder_is_named(tmp_path):
    with pytest.raises(MissingFileError, match=tmp_path.name):
        RestorationDataset(str(tmp_path), 2)


def test_the_cache_is_decoded_once_and_outside_the_dataset(tmp_path, logged):
    pairs = [Pair(save(tmp_path / "a.png", photo(200, 200)), None)]
    with ThreadPoolExecutor(4) as pool:
        caches = list(pool.map(lambda _: DecodedPairs(pairs, 2), range(4)))
    assert logged().count("Decoding") == 1 and os.listdir(tmp_path) == ["a.png"]
    assert len(pickled := pickle.dumps(caches[0])) < 2000
    for cache in (*caches, pickle.loads(pickled)):
        assert all(map(np.array_equal, cache[0], pairs[0].read(2)))


def test_the_cache_follows_changed_files_and_mends_itself(tmp_path, cache_folder):
    path = save(tmp_path / "a.bmp", photo(20, 20))
    old, times = DecodedPairs([Pair(path, None)], 2), path.stat()
    save(path, photo(20, 20, seed=1))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))  # As `cp -p` leaves it.
    DecodedPairs([Pair(path, None)], 2).path.write_bytes(b"cut off")
    assert np.array_equal(DecodedPairs([Pair(path, None)], 2)[0][1], photo(20, 20, seed=1))
    assert np.array_equal(old[0][1], photo(20, 20)) and len(list(cache_folder.glob("*.pixels"))) == 1


def test_an_unusable_cache_folder_is_named(tmp_path, monkeypatch):
    path = save(tmp_path / "a.png", photo(20, 20))
    monkeypatch.setenv("MPVIT_CACHE", str(path / "cache"))
    with pytest.raises(DataError, match="MPVIT_CACHE"):
        DecodedPairs([Pair(path, None)], 2)
