"""Run a short command to its end."""

from __future__ import annotations

import contextlib
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_PR_SET_PDEATHSIG = 1


class Finished(NamedTuple):
    code: int | None  # None if the command could not start or did not end
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def summary(self) -> str:
        """The end of the output on one line, for a message."""
        lines = [line.strip() for line in (self.stdout + "\n" + self.stderr).splitlines()]
        return " | ".join(list(filter(None, lines))[-3:])[-600:] or f"exit code {self.code}"


def run(
    command: Sequence[str],
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Finished:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            cwd=cwd,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        return Finished(None, "", f"{command[0]}: {error.strerror}")
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        # subprocess.run would wait for ever here on a process that is stuck in a GPU driver.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
        return Finished(None, "", f"{command[0]} did not end within {timeout:g} s", True)
    return Finished(process.returncode, stdout, stderr)


def bound_to_parent() -> Callable[[], None]:
    """A `preexec_fn` with which the kernel kills a child when the thread that started it ends."""
    import ctypes  # only here, since most modules import this file

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
