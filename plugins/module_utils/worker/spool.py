"""Numbered JSON records: all that a worker reports."""

from __future__ import annotations

import json
import threading
from pathlib import Path
from typing import Any


class Spool:
    def __init__(self, path: Path) -> None:
        self._file = path.open("x", encoding="ascii")
        self._lock = threading.Lock()
        self._next = 0

    def write(self, kind: str, /, **fields: Any) -> None:
        with self._lock:
            self._file.write(json.dumps({"type": kind, "seq": self._next, **fields}) + "\n")
            self._file.flush()
            self._next += 1
