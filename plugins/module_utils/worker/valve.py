"""A pipe that stops the process that writes to it, a line or two after a certain one.

nixlbench prints its configuration line by line between its set-up and its transfers. Unlike a
signal, this cannot stop it later, in a part that is timed.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading

_F_SETPIPE_SZ = 1031
_USUAL_BYTES = 1 << 16


class Valve:
    def __init__(self, mark: str) -> None:
        reading, self.inlet = os.pipe()
        self.outlet = os.fdopen(reading, "rb")
        self._mark = mark.encode()
        self._opened = threading.Event()
        self._lock = threading.Lock()
        # In packet mode, a pipe of one page takes one write. A sandbox's kernel may lack either.
        self._set(os.O_DIRECT, 1)

    def _set(self, flags: int, size: int) -> None:
        for command, value in ((_F_SETPIPE_SZ, size), (fcntl.F_SETFL, flags)):
            with contextlib.suppress(OSError):
                fcntl.fcntl(self.inlet, command, value)

    def after(self, data: bytes) -> None:
        """The reader calls this before it reads on."""
        if self._mark in data:
            self._opened.wait()

    def open(self) -> None:
        """From now on it is a pipe like any other."""
        with self._lock:
            if not self._opened.is_set():
                self._set(0, _USUAL_BYTES)
                os.close(self.inlet)
                self._opened.set()
