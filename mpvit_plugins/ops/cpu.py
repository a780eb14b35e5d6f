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
HAS_BEST_MKL = torch.backends.mkl.is_available() and not IS_AMD


def has_fast_exact_products() -> bool:
    """Whether `torch.mm` is as fast as oneDNN, and no setting lets it round float32 factors."""
    if not HAS_BEST_MKL:
        return False
    if hasattr(torch.backends.mkldnn, "matmul"):  # Setting only this can make `get_float32_matmul_precision` raise.
        return torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")
    return torch.get_float32_matmul_precision() == "highest"
