"""Read-only access to a node. What cannot be read is empty, and never an error."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from .. import commands, versions

# A user's PATH often lacks these, and Debian keeps dockerd there.
_SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin"
_CONTAINER_MARKS = (".dockerenv", "run/.containerenv", "run/systemd/container")
_CONTAINER_VARIABLES = ("KUBERNETES_SERVICE_HOST", "NVIDIA_VISIBLE_DEVICES", "APPTAINER_CONTAINER")


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def children(folder: Path) -> list[Path]:
    """In natural order, so that mlx5_2 comes before mlx5_10."""
    try:
        return sorted(folder.iterdir(), key=lambda path: (len(path.name), path.name))
    except OSError:
        return []


def exists(path: Path) -> bool:
    """Path.exists raises for a folder that this user may not enter."""
    return os.access(path, os.F_OK)


class Machine:
    def __init__(self, env: Mapping[str, str], root: Path = Path("/")) -> None:
        self.env = env
        self.root = root

    def read(self, path: str) -> str:
        return read(self.root / path)

    def has(self, path: str) -> bool:
        return exists(self.root / path.lstrip("/"))

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=f"{self.env.get('PATH', os.defpath)}:{_SYSTEM_PATH}")

    def version_of(self, program: str) -> str | None:
        """None if the program is not installed."""
        path = self.which(program)
        if not path:
            return None
        return versions.find(commands.run([path, "--version"], 10, self.env).stdout) or "unknown"

    def free_bytes(self, path: str) -> int | None:
        with contextlib.suppress(OSError):
            return shutil.disk_usage(self.root / path.lstrip("/")).free
        return None

    @cached_property
    def in_container(self) -> bool:
        marked = any(map(self.has, _CONTAINER_MARKS))
        return marked or any(name in self.env for name in _CONTAINER_VARIABLES)

    @cached_property
    def processes(self) -> list[Path]:
        return [path for path in children(self.root / "proc") if path.name.isdecimal()]

    @cached_property
    def _process_names(self) -> set[str]:
        return {read(process / "comm") for process in self.processes}

    def runs(self, program: str) -> bool | None:
        """None if the node's processes are hidden, by a container or by hidepid."""
        if program[:15] in self._process_names:  # the kernel keeps 15 characters of a name
            return True
        return None if self.in_container or not self.read("proc/1/comm") else False
