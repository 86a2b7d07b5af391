"""Numbered JSON records: all that a worker reports."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Spool:
    def __init__(self, path: Path, listener: Callable[[str], None] | None = None) -> None:
        self._file = path.open("x", encoding="ascii")
        self._listener = listener
        self._lock = threading.Lock()
        self._next = 0

    def write(self, kind: str, /, **fields: Any) -> None:
        with self._lock:
            if self._file.closed:
                return
            line = json.dumps({"type": kind, "seq": self._next, **fields})
            self._file.write(line + "\n")
            self._file.flush()
            self._next += 1
            if self._listener:
                self._listener(line)

    def close(self) -> None:
        """Drop all further records."""
        with self._lock:
            self._file.close()
