"""The IMEX channels, through which a process shares GPU memory with other nodes."""

from __future__ import annotations

import os
from pathlib import Path

from .machine import children


def _opens(channel: Path) -> bool:
    """Its mode does not tell, since a cgroup may keep a job from it."""
    try:
        os.close(os.open(channel, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def channels(dev: Path) -> list[Path]:
    """Those that this process can open. CUDA takes the first."""
    return list(filter(_opens, children(dev / "nvidia-caps-imex-channels")))
