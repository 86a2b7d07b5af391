"""What the probe does between two bursts of polls."""

from __future__ import annotations

import os
import time

# Polls between two pauses. A system call after each would slow a fast link down.
_WHEN_SPINNING, _WHEN_NAPPING = range(64), range(16)
_SLOW_BYTES_PER_SECOND = 0.125e9
_LEAST_SECONDS = 0.03
# A nap takes at most this share of a transfer, and the time of so many of its bytes.
_NAP_SHARE, _NAP_BYTES = 0.01, 64 << 10


class Pace:
    """Spins, unless this transfer or the one before has proved slower than 1 Gbit/s.

    At such a rate the sockets' buffers hide a nap, which leaves the core to others.
    """

    _seconds_a_byte = 0.0  # of the last test. The next one's warm-up goes by it, until `forget`

    def __init__(self, length: int) -> None:
        self.burst = _WHEN_SPINNING
        self._length = length
        self._slow_seconds = max(length / _SLOW_BYTES_PER_SECOND, _LEAST_SECONDS)
        self._nap_share = min(_NAP_SHARE, _NAP_BYTES / length)
        self._started, self._last_seconds = time.perf_counter(), length * Pace._seconds_a_byte

    def forget(self) -> None:
        self._started, self._last_seconds = time.perf_counter(), 0.0

    def lap(self) -> float:
        """End a transfer, and return its seconds."""
        now = time.perf_counter()
        self._started, self._last_seconds = now, now - self._started
        Pace._seconds_a_byte = self._last_seconds / self._length
        return self._last_seconds

    def pause(self) -> None:
        seconds = max(time.perf_counter() - self._started, self._last_seconds)
        if seconds < self._slow_seconds:
            self.burst = _WHEN_SPINNING
            os.sched_yield()
        else:
            self.burst = _WHEN_NAPPING
            time.sleep(min(seconds * self._nap_share, 0.005))
