"""Changes on their way to etcd. Nobody waits for them, and those that queue up go together.

So the rails of a node share their requests, the more so the busier etcd is.
"""

from __future__ import annotations

import threading
from collections.abc import Callable

from .client import Change

_MOST_AT_ONCE = 32  # etcd's default limit is 128


class Outbox:
    def __init__(self, deliver: Callable[[list[Change]], object]) -> None:
        self._deliver = deliver
        self._waiting: list[Change] = []
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                batch = self._waiting[:_MOST_AT_ONCE]
            self._deliver(batch)
            with self._changed:
                del self._waiting[: len(batch)]
                self._changed.notify_all()

    def add(self, change: Change) -> None:
        with self._changed:
            self._waiting.append(change)
            self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting)
