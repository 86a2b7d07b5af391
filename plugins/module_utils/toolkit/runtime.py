"""What Docker, containerd and CRI-O have in common."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, TypedDict

from .. import commands
from ..errors import NixlopsError
from ..facts.machine import Machine
from .files import ConfigFile, masked
from .service import Service

NAME = "nvidia"
PROGRAM = "/usr/bin/nvidia-container-runtime"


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
        self.binary = machine.which(self.daemon)
        self._load()

    def _default_path(self) -> Path:
        return Path(self.service.option(self.path_flags) or self.machine.root / self.stock_path)

    def _belongs_to(self, own: Path) -> bool:
        return self.path.resolve() == own.resolve()

    def _run(self, *command: object) -> commands.Finished:
        return commands.run(list(map(str, command)), 30, self.machine.env)

    def _refuse(self, finished: commands.Finished) -> None:
        if finished.code != 0:
            cause = masked(finished.summary)
            raise NixlopsError(f"{self.daemon} refuses {self.path} as it would be: {cause}")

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
        """Have `binary` judge copies of the changed files."""

    @abc.abstractmethod
    def health(self) -> set[str] | None:
        """The parts of the running daemon that work; None if it does not answer."""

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
