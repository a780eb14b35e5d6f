import torch
from PIL import Image

from mpvit_plugins import NLSN

from ..helpers import mpvit
from ..nlsn_helpers import SMALL, TINY, TINY_OPTIONS, write_set


def test_table_and_plot(tmp_path):
    write_set(tmp_path / "Set5")
    torch.manual_seed(0)
    model = NLSN(2, **TINY)
    torch.save({key: 3 * value for key, value in model.state_dict().items()}, tmp_path / "model.pth")
    settings = ["--chunk-sizes", 4, 2000, "--rounds", 1, 2, *TINY_OPTIONS]
    mpvit("ablate", SMALL, tmp_path / "model.pth", "--data-root", tmp_path, "--out", tmp_path / "out", *settings)
    lines = (tmp_path / "out/ablation.md").read_text("utf-8").splitlines()
    rows = {(row[1], row[2]): row[3:6] for row in (line.replace(" ", "").split("|") for line in lines[2:7])}
    assert list(rows) == [("4", "1"), ("2000", "1"), ("4", "2"), ("2000", "2"), ("dense", "")]
    assert rows["2000", "1"][0] == rows["dense", ""][0] != rows["4", "1"][0]  # One chunk holds the whole picture.
    assert float(rows["dense", ""][2]) > float(rows["4", "1"][2]) > 0
    assert "BT.601" in lines[-1] and Image.open(tmp_path / "out/ablation.png").width > 1000
