"""A testbed lives in namespaces under one first process, and ends with it."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

UNSHARE = ["unshare", "--net", "--pid", "--mount", "--fork", "--mount-proc", "--kill-child"]


def start(folder, arguments, is_ready, before=()):
    """The arguments, for unshare, must name the folder. Returns the id by which to enter."""
    with (folder / "log").open("w") as log:
        outer = subprocess.Popen(
            [*before, *UNSHARE, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (folder / "pid").write_text(str(outer.pid))
    deadline = time.monotonic() + 120
    while not is_ready():
        if outer.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"the testbed in {folder} did not start: {(folder / 'log').read_text()}")
        time.sleep(0.1)
    return outer.pid


def stop(folder):
    with contextlib.suppress(OSError):
        pid = int((folder / "pid").read_text())
        if os.fsencode(folder) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
            os.kill(pid, signal.SIGKILL)
