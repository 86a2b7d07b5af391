"""A run's private folder on a node, and the processes and scratch folders that it owns."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import stat
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .errors import NixlopsError
from .waiting import until

LABEL = "NIXLOPS_OWNER"
PREFIX = "nixlops-"


class Workspace:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        if not (self.path.is_absolute() and self.path.name.startswith(PREFIX)):
            raise NixlopsError(f"{self.path} is not an absolute path to a folder named {PREFIX}*")
        self._sessions = self.path / "sessions"
        self._scratch = self.path / "scratch"

    def exists(self) -> bool:
        try:
            status = self.path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise NixlopsError(f"{self.path} is not a folder of this user")
        return True

    def create(self) -> None:
        try:
            if not self.exists():
                self.path.mkdir(mode=0o700)
            self._sessions.mkdir(exist_ok=True)
            self._scratch.mkdir(exist_ok=True)
        except OSError as error:
            raise NixlopsError(
                f"cannot create {self.path}: {error.strerror}; set nixlops_work_dir"
            ) from error

    def spawn(
        self, command: Sequence[str], env: Mapping[str, str], **popen: Any
    ) -> subprocess.Popen[bytes]:
        """Start a labelled process in a session of its own, and record the session's id."""
        try:
            process = subprocess.Popen(
                command,
                env={**env, LABEL: self.path.name},
                cwd=self.path,
                start_new_session=True,
                **popen,
            )
        except OSError as error:
            raise NixlopsError(f"cannot start {command[0]}: {error.strerror}") from error
        (self._sessions / str(process.pid)).touch()
        return process

    def spawn_daemon(
        self, command: Sequence[str], env: Mapping[str, str], log: Path
    ) -> subprocess.Popen[bytes]:
        with log.open("wb") as output:
            return self.spawn(command, env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def processes(self) -> list[int]:
        """The live members of the recorded sessions. The label tells them from a reused id."""
        if not self._sessions.is_dir():
            return []
        sessions = {int(entry.name) for entry in self._sessions.iterdir()}
        label = os.fsencode(f"{LABEL}={self.path.name}")
        found = []
        for entry in Path("/proc").iterdir():
            with contextlib.suppress(OSError, ValueError):
                pid = int(entry.name)
                if os.getsid(pid) not in sessions:
                    continue
                if label in (entry / "environ").read_bytes().split(b"\0"):
                    found.append(pid)
        return found

    def stop_processes(self) -> bool:
        """End this workspace's processes, and say whether there were any."""
        if not self.exists() or not self.processes():
            return False
        for signum in (signal.SIGTERM, signal.SIGKILL):
            for pid in self.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signum)
                    os.kill(pid, signal.SIGCONT)
            if until(lambda: not self.processes(), 10, 0.02):
                return True
        raise NixlopsError(f"processes {self.processes()} survived SIGKILL")

    def make_scratch(self, parent: Path, name: str, size: int) -> Path:
        """A new folder with room for `size` bytes; `remove_scratch` finds it after a crash too."""
        folder = self.path / parent.expanduser() / f"{self.path.name}-{name}"
        (self._scratch / name).symlink_to(folder)
        try:
            folder.mkdir(mode=0o700)
        except OSError as error:
            (self._scratch / name).unlink()
            raise NixlopsError(f"cannot create a folder in {parent}: {error.strerror}") from error
        free = shutil.disk_usage(folder).free
        if size > 0.9 * free:
            raise NixlopsError(f"the test would write {size} bytes, and {folder} has {free} free")
        return folder

    def remove_scratch(self) -> None:
        for link in list(self._scratch.glob("*")):
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(link.readlink())
            link.unlink()

    def remove(self) -> bool:
        """Remove all that the workspace owns, and say whether it was there."""
        if not self.exists():
            return False
        self.stop_processes()
        self.remove_scratch()
        shutil.rmtree(self.path)
        return True
