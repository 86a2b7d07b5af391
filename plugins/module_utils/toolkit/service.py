"""A runtime's daemon under systemd. It never runs daemon-reload, which can cost containers GPUs."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Sequence
from pathlib import Path

from .. import commands
from ..facts.machine import Machine, exists, read
from .files import Backups, Unreadable

_PROPERTIES = (
    "LoadState,ActiveState,MainPID,InvocationID,ExecMainStartTimestampMonotonic,"
    "ExecStart,WorkingDirectory"
)
_RESTART_SECONDS = 600  # Docker first stops its containers
_PENDING_DIR = "run/nixlops-toolkit"


class Service:
    def __init__(self, machine: Machine, unit: str) -> None:
        self.unit = unit
        self._machine = machine
        self._note = machine.root / _PENDING_DIR / f"{unit}.json"
        self.refresh()

    def _systemctl(self, *arguments: str, timeout: int = 60) -> commands.Finished:
        command = ["systemctl", "--no-ask-password", *arguments, f"{self.unit}.service"]
        return commands.run(command, timeout, self._machine.env)

    def refresh(self) -> None:
        lines = self._systemctl("show", f"--property={_PROPERTIES}").stdout.splitlines()
        self._state = {name: value for name, _, value in (line.partition("=") for line in lines)}
        self.exists = self._state.get("LoadState") == "loaded"
        self.running = self._state.get("ActiveState") in ("active", "reloading")
        command = read(self._machine.root / f"proc/{self._state.get('MainPID')}/cmdline")
        self.command = command.rstrip("\0").split("\0") if command else []
        self.started_with = self.command or self._configured_command()
        folder = Path(self._state.get("WorkingDirectory", "").lstrip("!"))
        self.folder = folder if folder.is_absolute() and exists(folder) else Path("/")

    def _configured_command(self) -> list[str]:
        """Of a daemon that is down or hidden from this user. Variables are not expanded."""
        found = re.search(r"argv\[\]=(.*?) ; ", self._state.get("ExecStart", ""))
        words = found[1].split() if found else []
        return words if words and Path(words[0]).name.startswith(self.unit) else []

    def option(self, names: Sequence[str]) -> str | None:
        """The value of a flag that the daemon is started with."""
        found = None
        for word, following in zip(self.started_with, [*self.started_with[1:], ""]):
            name, equals, value = word.partition("=")
            if name in names:
                found = value if equals else following
        return found

    def path(self, names: Sequence[str]) -> Path | None:
        """The file that such a flag names."""
        given = self.option(names)
        if given and "$" in given and not self.command:
            raise Unreadable(f"{self.unit}.service names its file as {given}; start it first")
        return self.folder / given if given else None

    def started_before(self, path: Path) -> bool:
        since_boot = int(self._state.get("ExecMainStartTimestampMonotonic") or 0) / 1e6
        started = time.time() - time.monotonic() + since_boot
        return path.exists() and path.stat().st_mtime > started + 1

    def reload(self) -> commands.Finished:
        return self._systemctl("reload")

    def restart(self) -> commands.Finished:
        self._systemctl("reset-failed")  # or systemd would refuse, after a few failed starts
        finished = self._systemctl("restart", timeout=_RESTART_SECONDS)
        self.refresh()
        return finished

    @property
    def unapplied(self) -> Backups:
        """The files changed since the daemon started, each with the backup that it started on."""
        noted = json.loads(read(self._note) or "{}")
        is_current = self.running and noted.get("invocation") == self._state.get("InvocationID")
        backups: Backups = noted["backups"] if is_current else {}
        return backups

    def note_unapplied(self, backups: Backups) -> None:
        """So that a later run knows of the restart, and can still roll it back."""
        if not backups:
            self._note.unlink(missing_ok=True)
            return
        self._note.parent.mkdir(exist_ok=True)
        partial = self._note.with_suffix(".partial")
        partial.write_text(
            json.dumps({"invocation": self._state.get("InvocationID"), "backups": backups})
        )
        partial.replace(self._note)
