"""Wait for something, up to a deadline."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable


def until(
    condition: Callable[[], object],
    seconds: float,
    pause: float,
    process: subprocess.Popen[bytes] | None = None,
) -> bool:
    """Whether the condition came true in time, and before the end of the process, if any."""
    deadline = time.monotonic() + seconds
    while True:
        has_ended = process and process.poll() is not None  # first, so that its last act counts
        if condition():
            return True
        if has_ended or time.monotonic() >= deadline:
            return False
        time.sleep(pause)
