"""Commands that the controller runs beside a worker. They start far faster than a module."""

from __future__ import annotations

import errno
import fcntl
import json
import os
import socket
import sys
import time
from pathlib import Path

from ..contract import layout

_MAX_REPLY_BYTES = 4 << 20
_LEAST_SECONDS = 1  # between replies, each of which costs more than a fast round
_WORTH_A_REPLY = (b'{"type": "joined"', b'{"type": "retest"', b'{"type": "end"')
_ANY_ROUND, _LED_ROUND = b'{"type": "round"', b'"leads": true}\n'


def _is_full(folder: Path) -> bool:
    """A worker cannot record that it has no room to record anything."""
    try:
        (folder / "room").write_bytes(bytes(1 << 16))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False


def worker_state(folder: Path) -> str:
    with (folder / layout.LOCK).open("r+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            quiet = time.time() - os.fstat(lock.fileno()).st_mtime
            return "frozen" if quiet > layout.SILENCE_SECONDS else "running"
    return "full" if _is_full(folder) else "gone"


def pass_on(folder: Path, message: bytes) -> None:
    os.chdir(folder)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(layout.SOCKET)
        connection.sendall(message)


def submit() -> None:
    """Pass a line of standard input to the worker. Kubernetes cannot always close that input."""
    try:
        pass_on(Path(sys.argv[0]).parent, sys.stdin.buffer.readline())
    except OSError as error:
        sys.exit(f"the worker is not waiting for tests: {error.strerror}")


def remove() -> None:
    from ..workspace import Workspace  # only here, since `follow` starts for every poll

    Workspace(Path(sys.argv[0]).parent).remove()


def follow() -> None:
    """Print the spool from an offset, once a round or the wait has ended; then the state."""
    folder = Path(sys.argv[0]).parent
    request = json.loads(sys.stdin.readline())
    if request.get("releases"):
        (folder / layout.HELD).unlink(missing_ok=True)
    started = time.monotonic()
    # Where the spool can wait, only a round's leader replies, or all would poll as the next starts.
    # Elsewhere a finished round is handed over at once, since a kill would take it along.
    of_round, least = (_LED_ROUND, _LEAST_SECONDS) if request["spool_stays"] else (_ANY_ROUND, 0)
    data = b""
    with (folder / layout.SPOOL).open("rb") as spool:
        spool.seek(request["offset"])
        while True:
            state = worker_state(folder)  # before the read, so that "gone" means "all is read"
            data += b"".join(spool.readlines(_MAX_REPLY_BYTES))
            if len(data) >= _MAX_REPLY_BYTES:
                state = "more"
            waited = time.monotonic() - started
            is_due = waited >= request["wait"] or (waited >= least and of_round in data)
            if state != "running" or is_due or any(record in data for record in _WORTH_A_REPLY):
                break
            time.sleep(0.1)
    # The leading line break ends whatever a login script has printed.
    sys.stdout.buffer.write(b"\n" + data[: data.rfind(b"\n") + 1])
    sys.stdout.buffer.write(json.dumps({"type": "state", "state": state}).encode() + b"\n")
