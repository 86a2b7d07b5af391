"""UCX's caches, which follow GPU memory only through hooks that need CUDA's runtime library."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path


def _load_runtime(module: str) -> bool:
    """The one for a module such as nixl_cu12._api. UCX's hooks then find it by its name."""
    name = "libcudart.so." + module.partition(".")[0].removeprefix("nixl_cu")
    packaged = (path for folder in sys.path for path in Path(folder).glob(f"nvidia/*/lib/{name}"))
    try:
        ctypes.CDLL(str(next(packaged, name)))
    except OSError:
        return False
    return True


def prepare_for_gpu(module: str) -> None:
    """Before the first agent, which loads UCX."""
    # Without hooks, a new buffer at an old address would get the old one's registration.
    os.environ["UCX_RCACHE_ENABLE"] = "n"
    # And this cache would take GPU memory for the host's. Where it can, it stays on: UCX otherwise
    # asks the driver about every fragment that it copies, which leaves a fifth of the rate.
    if not _load_runtime(module):
        os.environ.setdefault("UCX_MEMTYPE_CACHE", "n")
