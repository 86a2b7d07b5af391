"""What Docker, containerd and CRI-O have in common."""

from __future__ import annotations

import abc
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, TypedDict

from .. import commands
from ..errors import NixlopsError
from ..facts.machine import Machine
from .files import ConfigFile, Unreadable, masked
from .service import Service

NAME = "nvidia"
PROGRAM = "/usr/bin/nvidia-container-runtime"
_SBIN = "/usr/local/sbin:/usr/sbin:/sbin"


class Wanted(NamedTuple):
    """What is false or None stays as it is."""

    set_as_default: bool = False
    cdi: bool = False
    runtime_path: str | None = None


class Reading(TypedDict):
    runtimes: list[str]
    default: str | None
    program: str | None  # of the runtime `nvidia`
    cdi: bool


def satisfies(reading: Reading, wanted: Wanted) -> bool:
    return (
        bool(reading["program"])
        and wanted.runtime_path in (None, reading["program"])
        and (reading["default"] == NAME or not wanted.set_as_default)
        and (reading["cdi"] or not wanted.cdi)
    )


def model_names(default: object) -> tuple[str, ...]:
    """The entries that a new one is copied from, best first."""
    return ("crun", "runc") if default == "crun" else ("runc", "crun")


class Runtime(abc.ABC):
    unit: ClassVar[str]
    daemon: ClassVar[str]
    stock_path: ClassVar[str]
    path_flags: ClassVar[tuple[str, ...]]
    reloads: ClassVar[bool] = False
    files: Sequence[ConfigFile]

    def __init__(self, machine: Machine, path: str | None) -> None:
        self.machine = machine
        self.service = Service(machine, self.unit)
        own = self._default_path()
        self.path = Path(path).absolute() if path else own
        # Editing any other file must leave the daemon alone.
        self.is_daemons_file = self._belongs_to(own)
        self.binary = self._units_binary() or machine.which(self.daemon)
        self._load()

    def _default_path(self) -> Path:
        return self.service.path(self.path_flags) or self.machine.root / self.stock_path

    def _units_binary(self) -> str | None:
        """A node may have a second release, earlier on PATH."""
        program = next(iter(self.service.started_with), "")
        is_daemon = self.is_daemons_file and Path(program).name == self.daemon
        return self.machine.which(program) if is_daemon else None

    def _belongs_to(self, own: Path) -> bool:
        return self.path.resolve() == own.resolve()

    def _run(self, *command: object) -> commands.Finished:
        """As under systemd. dockerd refuses any file if docker-proxy is not on PATH."""
        env = {**self.machine.env, "PATH": f"{self.machine.env.get('PATH', os.defpath)}:{_SBIN}"}
        return commands.run(list(map(str, command)), 30, env, self.service.folder)

    def _refuse(self, finished: commands.Finished, is_copy: bool = True) -> None:
        if finished.code == 0:
            return
        errors = re.sub(r"(?m)^time=\S+ (level=warning .*)?", "", finished.stderr)
        cause = masked(finished._replace(stderr=errors).summary)
        if finished.code is None or "permission denied" in cause.lower():
            raise Unreadable(f"{self.daemon} could not judge {self.path}: {cause}")
        is_ours = is_copy and any(file.changed for file in self.files)
        state = "as it would be" if is_ours else "as it is"
        raise NixlopsError(f"{self.daemon} refuses {self.path} {state}: {cause}")

    @abc.abstractmethod
    def _load(self) -> None:
        """Read `files`, and refuse a malformed one."""

    @abc.abstractmethod
    def reading(self) -> Reading:
        """What `files` say, with the changes made so far."""

    @abc.abstractmethod
    def merge(self, wanted: Wanted) -> None:
        """Change `files`, in memory."""

    @abc.abstractmethod
    def validate(self, wanted: Wanted, scratch: Path) -> None:
        """Have `binary` judge the files, with the changes made so far."""

    def confirm(self, wanted: Wanted) -> None:
        """Have `binary` show that it loads the settings from the files where they lie."""
        return

    @abc.abstractmethod
    def health(self) -> set[str] | None:
        """The parts of the running daemon that work; None if it does not answer."""

    def fault(self) -> str | None:
        """What keeps the running daemon from using its runtimes."""
        if self.health() is None:
            raise Unreadable(f"{self.unit} does not answer this user")
        return None

    def live(self) -> Reading | None:
        """What the running daemon has loaded, if it tells."""
        return None

    @property
    def unused(self) -> str | None:
        """Why these settings have no effect."""
        return None

    @property
    def is_live(self) -> bool:
        """Whether a running daemon depends on these settings."""
        return self.is_daemons_file and self.service.running and not self.unused
