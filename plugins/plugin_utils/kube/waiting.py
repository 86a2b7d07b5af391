"""Wait for a cluster, and give up early where that is unlikely to help."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...module_utils.errors import NixlopsError
from ..model.text import listed, printable

_RETRY_SECONDS = 5  # an obstacle that is back within this time has not been gone
_QUIET_SECONDS = 60


class Outstanding(NamedTuple):
    what: str
    is_stuck: bool = False  # waiting is unlikely to help


def await_all(
    look: Callable[[], Iterable[Outstanding]],
    seconds: int,
    say: Callable[[str], None] | None = None,
    stuck_seconds: int = 30,
    rest: Callable[[float], None] | None = None,
) -> None:
    """`rest` takes the place of a sleep, and may end as soon as there is news."""
    began = unhindered = said = time.monotonic()
    hindered = began - _RETRY_SECONDS
    while outstanding := list(look()):
        now = time.monotonic()
        if stuck := [item.what for item in outstanding if item.is_stuck]:
            hindered = now
        elif now >= hindered + _RETRY_SECONDS:
            unhindered = now
        if stuck and (now > unhindered + stuck_seconds or now > began + seconds):
            raise NixlopsError(listed(stuck, 3))
        waiting = printable(listed((item.what for item in outstanding), 5))
        if now > began + seconds:
            raise NixlopsError(f"not done within {seconds} s: {waiting}")
        if say and now > said + _QUIET_SECONDS:
            say(f"nixlops: still waiting: {waiting}")
            said = now
        (rest or time.sleep)(min(0.5 + (now - began) / 20, 2))
