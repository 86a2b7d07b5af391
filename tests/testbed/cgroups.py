"""Control groups for a testbed that runs containers."""

import contextlib
import json
import os
import secrets
import tempfile
import time
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


def _below_own(name):
    """A group of that name below the caller's in each hierarchy, so that its limits hold."""
    if (CGROUPS / "cgroup.controllers").exists():
        return [CGROUPS / name]  # in version 2 the caller's group cannot hand controllers down
    lines = (line.split(":") for line in Path("/proc/self/cgroup").read_text().split())
    hierarchies = {kind.removeprefix("name=") or "unified": own for _, kind, own in lines}
    folders = (CGROUPS / kind / own.lstrip("/") for kind, own in hierarchies.items())
    return [folder / name for folder in folders if folder.is_dir()]


def make(folder, weight=1):
    """Returns the start of a command line that runs the rest of it in the new groups.

    Together, their processes get as much of a busy CPU as `weight` others do.
    """
    groups = _below_own(f"nixlops-test-{secrets.token_hex(4)}")
    (folder / "cgroups").write_text(json.dumps(groups, default=str))
    for group in groups:
        group.mkdir()
        for name in ("cpuset.cpus", "cpuset.mems"):
            with contextlib.suppress(FileNotFoundError):
                (group / name).write_text((group.parent / name).read_text())
        for name, unit in (("cpu.shares", 1024), ("cpu.weight", 100)):
            if (group / name).exists():
                (group / name).write_text(str(weight * unit))
    joins = "".join(f"echo $$ > {group}/cgroup.procs; " for group in groups)
    return ["sh", "-ec", joins + 'exec "$@"', "sh"]


def remove(folder):
    deadline = time.monotonic() + 60
    for group in json.loads((folder / "cgroups").read_text()):
        while Path(group).exists():
            try:
                for below, _, _ in os.walk(group, topdown=False):
                    Path(below).rmdir()
            except OSError:  # its processes are still dying
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)


@contextlib.contextmanager
def weighted(weight):
    """Yields what `make` returns."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield make(Path(folder), weight)
        finally:
            remove(Path(folder))
