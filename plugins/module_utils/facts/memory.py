"""The memory that this process may use, within its cgroup."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path


def _cgroup_files(root: Path, version_1: str, version_2: str) -> Iterator[str]:
    """A file's text in this process's cgroup and in those above it, innermost first."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            name = version_1 if controllers else version_2
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with contextlib.suppress(OSError):
                    yield (root / "sys/fs/cgroup" / controllers / folder / name).read_text()


def available(root: Path = Path("/")) -> int:
    """MemAvailable, or the limit of this process's cgroup or of one above it, if that is less."""
    meminfo = dict(line.split(":") for line in (root / "proc/meminfo").read_text().splitlines())
    limits = _cgroup_files(root, "memory.limit_in_bytes", "memory.max")
    numbers = (int(limit) for limit in limits if limit.strip().isdecimal())
    return min([int(meminfo["MemAvailable"].split()[0]) * 1024, *numbers])


def oom_kills(root: Path = Path("/")) -> int:
    """How many processes of this cgroup the kernel has killed for lack of memory."""
    events = next(_cgroup_files(root, "memory.oom_control", "memory.events"), "")
    count = re.search(r"^oom_kill (\d+)", events, re.MULTILINE)
    return int(count[1]) if count else 0
