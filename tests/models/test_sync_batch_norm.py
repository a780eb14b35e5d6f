"""SyncBN needs CUDA. Two ranks share one GPU here, which gloo allows and NCCL does not."""

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from mpvit_plugins import CSPNet, MPViT
from mpvit_plugins.engine.ranks import _leave

from ..csp_helpers import SMALL
from ..tiny import ARCH

NETWORKS = [(MPViT, ARCH), (CSPNet, SMALL["darknet"]), (CSPNet, SMALL["densenet"])]


def step(model, x):
    sum(y.square().mean() for y in model(x)).backward()


def compare(rank, rendezvous):
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=2)
    torch.manual_seed(0)
    x = torch.randn(4, 3, 64, 96).cuda().double()
    for kind, arch in NETWORKS:
        for with_cp in (False, True):
            whole = kind(arch, norm_cfg=dict(type="BN")).cuda().double()
            shared = kind(arch, norm_cfg=dict(type="SyncBN"), with_cp=with_cp).cuda().double()
            shared.load_state_dict(whole.state_dict())
            step(DistributedDataParallel(shared, broadcast_buffers=False), x.chunk(2)[rank])
            step(whole, x)
            torch.testing.assert_close(shared.state_dict(), whole.state_dict())
            torch.testing.assert_close(*({k: p.grad for k, p in m.named_parameters()} for m in (shared, whole)))
    _leave()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_two_ranks_get_the_whole_batchs_statistics_and_gradients(tmp_path):
    torch.multiprocessing.spawn(compare, ((tmp_path / "rendezvous").as_uri(),), 2)
