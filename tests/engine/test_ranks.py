import os
import sys

import pytest

from ..helpers import run

JOIN_AND_LEAVE = """
import faulthandler, os, sys
import torch.distributed as dist
from mmengine import Config
from mpvit_plugins.engine import ranks

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # On one core, gloo's threads fall behind the main one.
rank = int(os.fork() == 0)
faulthandler.dump_traceback_later(90, exit=True)
for job in range(50):
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}/{job}", rank=rank, world_size=2)
    with ranks.joined(Config(dict(launcher="pytorch"))):
        assert ranks.largest(rank) == [1]
sys.exit(0 if rank else os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_leaving_the_group_never_hangs(tmp_path):
    run(sys.executable, "-c", JOIN_AND_LEAVE, tmp_path, CUDA_VISIBLE_DEVICES="")
