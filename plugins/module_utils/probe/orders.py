"""What the worker tells the probe, in lines on its standard input."""

from __future__ import annotations

import io
import select


class Orders:
    def __init__(self, descriptor: int = 0) -> None:
        # With a buffer, a line could wait where `select` does not see it.
        self._lines = io.FileIO(descriptor, closefd=False)

    def take(self) -> bytes:
        """Empty once the worker is gone."""
        return self._lines.readline()

    def is_waiting(self) -> bool:
        return bool(select.select([self._lines], [], [], 0)[0])
