"""What kind of CPU this is. PyTorch's matrix library, MKL, uses its best kernels only on Intel's."""

import platform
from pathlib import Path

import torch


def _is_amd() -> bool:
    if platform.system() != "Linux":
        return "AuthenticAMD" in platform.processor()
    try:
        with Path("/proc/cpuinfo").open("rb") as cores:
            return b"AuthenticAMD" in cores.read(256)
    except OSError:
        return False


IS_AMD = _is_amd()
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
HAS_SLOW_PRODUCTS = IS_AMD and HAS_AVX512  # oneDNN can then multiply three times as fast as `torch.mm`.
