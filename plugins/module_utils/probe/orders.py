"""What the worker tells the probe, in lines on its standard input."""

from __future__ import annotations

import os
import select

# The options that are fixed once the agent exists.
AGENT_OPTIONS = ("backend", "enable_pt", "device_list", "posix_api_type")


class Orders:
    def __init__(self, descriptor: int = 0) -> None:
        self._descriptor = descriptor
        self._pending = b""  # in a file's own buffer, a line could wait where nobody sees it

    def take(self) -> bytes:
        """Empty once the worker is gone."""
        while b"\n" not in self._pending and (more := os.read(self._descriptor, 1 << 16)):
            self._pending += more
        line, end, self._pending = self._pending.partition(b"\n")
        return line + end

    def is_waiting(self) -> bool:
        return bool(self._pending or select.select([self._descriptor], [], [], 0)[0])
