"""What the probe does between two bursts of polls."""

from __future__ import annotations

import os
import time

BURST = range(16)  # polls; a system call after each would slow TCP down
_SLOW_BYTES_PER_SECOND = 0.125e9
_LEAST_SECONDS = 0.03
# A nap takes at most this share of a transfer, and the time of so many of its bytes.
_NAP_SHARE, _NAP_BYTES = 0.01, 64 << 10


class Pace:
    """Spins, unless this transfer or the one before has proved slower than 1 Gbit/s.

    At such a rate the sockets' buffers hide a nap, which leaves the core to others.
    """

    def __init__(self, length: int) -> None:
        self._slow_seconds = max(length / _SLOW_BYTES_PER_SECOND, _LEAST_SECONDS)
        self._nap_share = min(_NAP_SHARE, _NAP_BYTES / length)
        self.forget()

    def forget(self) -> None:
        self._started, self._last_seconds = time.perf_counter(), 0.0

    def lap(self) -> float:
        """End a transfer, and return its seconds."""
        now = time.perf_counter()
        self._started, self._last_seconds = now, now - self._started
        return self._last_seconds

    def pause(self) -> None:
        seconds = max(time.perf_counter() - self._started, self._last_seconds)
        if seconds < self._slow_seconds:
            os.sched_yield()
        else:
            time.sleep(min(seconds * self._nap_share, 0.005))
