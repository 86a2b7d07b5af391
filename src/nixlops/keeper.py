"""A private folder for a playbook. Neither outlives this process, even if that is killed.

The folder holds the caller's variables, and a playbook that has lost its terminal hangs for ever.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PID_FILE = "playbook.pid"


def kept(folder: Path, *command: str) -> list[str]:
    """The command, made to note its id first. It must be started in a session of its own."""
    pid_file = str(folder / _PID_FILE)
    # Nobody types on its terminal, so nothing may wait for input.
    return ["sh", "-ec", 'echo $$ > "$0"; exec "$@" < /dev/null', pid_file, *command]


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="nixlops-api-"))
    command = [sys.executable, "-IS", __file__, str(folder)]
    unused = subprocess.DEVNULL
    # Its input ends when this block or this process does.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=unused, stderr=unused, start_new_session=True
    ) as keeper:
        try:
            yield folder
        finally:
            keeper.communicate(b"\n")  # a fork of this process may hold the pipe open


def _keep(folder: Path) -> None:
    for signum in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.SIG_IGN)
    sys.stdin.readline()
    with contextlib.suppress(OSError, ValueError):
        pid = int((folder / _PID_FILE).read_text())
        # Its arguments tell the playbook from a process that has got its id since.
        if os.fsencode(folder) in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.killpg(pid, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _keep(Path(sys.argv[1]))
