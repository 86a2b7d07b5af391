"""Try again what may fail for a moment."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

Value = TypeVar("Value")


def retried(work: Callable[[], Value], passing: type[Exception], pauses: Iterable[float]) -> Value:
    """The error of the attempt after the last pause is raised."""
    for pause in pauses:
        with contextlib.suppress(passing):
            return work()
        time.sleep(pause)
    return work()
