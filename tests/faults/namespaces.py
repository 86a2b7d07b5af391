"""Move the calling thread, and what it starts from then on, into another namespace."""

import ctypes
import subprocess
from pathlib import Path

_LIBC = ctypes.CDLL(None)
_NEW_MOUNTS = 0x20000


def enter_network(pid):
    with Path(f"/proc/{pid}/ns/net").open() as namespace:
        assert _LIBC.setns(namespace.fileno(), 0) == 0


def mount_small_disk(folder):
    """It is gone when the thread ends."""
    assert _LIBC.unshare(_NEW_MOUNTS) == 0
    folder.mkdir()
    subprocess.run(["mount", "--make-rslave", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", folder], check=True)
