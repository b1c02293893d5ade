"""The configuration of torch for small models, and the choice of a device."""

import ctypes
import platform
import warnings
from functools import cache

import torch
from threadpoolctl import threadpool_limits

from refgame_lib.runtime.errors import InputError, logger


@cache
def configure_process() -> None:
    """Limit torch and NumPy to one thread, and make glibc keep freed memory for reuse.

    More threads only slow models this small, and would make sums depend on the core count. glibc unmaps each large
    tensor when it is freed, and the page faults of the next allocation can take longer than the arithmetic.
    """
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3  # names and values of malloc.h
        libc.mallopt(mmap_threshold, 32 * 2**20)
        libc.mallopt(trim_threshold, 256 * 2**20)


@cache
def resolve_device(device: str) -> str:
    """Return torch's name for the setting `device`. "auto" is CUDA if torch can compute there, and else the CPU."""
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return "cpu"
    name = "cuda" if device == "auto" else device
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(2, device=name).sum().item()  # fails if this build has no kernels for the GPU
    except (RuntimeError, AssertionError) as error:
        message = f"torch cannot compute on {name} ({str(error).strip().splitlines()[0]})"
        if device != "auto":
            raise InputError(f"setting device = {device!r}: {message}; use 'auto' or 'cpu'") from None
        logger.warning(f"{message}, so the CPU is used.")
        return "cpu"
    return name
