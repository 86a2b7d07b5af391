"""Holds a node's initiators just before their transfers, and lets them go together.

A process takes seconds to start and its transfers a fraction of one, so they would seldom overlap.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable

# nixlbench's ASIO target aborts once it has waited for 15 s.
HOLD_SECONDS = 10


class Gate:
    def __init__(
        self, changed: threading.Condition, labels: Iterable[str], seconds: int = HOLD_SECONDS
    ) -> None:
        self.deadline = math.inf  # when the first that is held can wait no longer
        self._changed = changed
        self._awaited = set(labels)
        self._seconds = seconds
        self._held: list[Callable[[], None]] | None = []

    def is_full(self) -> bool:
        return not self._awaited

    def awaits(self, label: str) -> bool:
        return label in self._awaited

    def excuse(self, label: str) -> None:
        """Wait no longer for this test."""
        with self._changed:
            self._awaited.discard(label)
            self._changed.notify_all()

    def hold(self, label: str, since: float, release: Callable[[], None]) -> None:
        with self._changed:
            self.excuse(label)
            if self._held is not None:
                self._held.append(release)
                self.deadline = min(self.deadline, since + self._seconds)
                return
        release()

    def open(self) -> None:
        with self._changed:
            held, self._held = self._held, None
        for release in held or ():
            release()

    def open_when_due(self) -> None:
        with self._changed:
            while self._awaited and (left := self.deadline - time.monotonic()) > 0:
                self._changed.wait(min(left, 1))
        self.open()
