"""Downloads that outlive a run: the etcd binary and the probe's packages."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import tempfile
from collections.abc import Callable
from pathlib import Path

from .errors import NixlopsError


def entries(folder: str | None) -> dict[str, str]:
    with contextlib.suppress(OSError):
        found = Path(folder).absolute().glob("[!.]*") if folder else ()
        return {entry.name: str(entry) for entry in found if entry.is_dir()}
    return {}


def fill_once(entry: Path, fill: Callable[[Path], None]) -> bool:
    """Have `fill` build a cache entry unless it is there, and say whether it did.

    The entry appears whole or not at all, also when nodes share a home folder.
    """
    if entry.is_dir():
        return False
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with (entry.parent / ".lock").open("w") as lock:
            # Some cluster file systems have no locks; then each node builds, and the first wins.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if entry.is_dir():
                return False
            with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".partial-") as partial:
                staged = Path(partial, "entry")
                staged.mkdir()
                fill(staged)
                staged.rename(entry)
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:
            raise NixlopsError(f"cannot fill {entry} (nixlops_cache_dir): {error}") from error
    return True
