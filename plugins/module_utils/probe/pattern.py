"""The data that proves a transfer. Each seed gives other bytes, which repeat after `PERIOD`."""

from __future__ import annotations

import functools
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

PERIOD = 1048573  # a prime, so that a block that lands at the wrong offset does not match


class Span(NamedTuple):
    """Bytes of a buffer, which are to be those that their source had from `origin` on."""

    start: int
    length: int
    origin: int = 0


@functools.cache
def _noise() -> bytes:
    return random.Random(0).randbytes(PERIOD)


@functools.lru_cache(maxsize=1)  # all requests of a hand-over have the same
def period(seed: int) -> bytes:
    """Exchanging the values of fixed noise takes a tenth of the time of drawing new noise."""
    chance = random.Random(seed)
    return _noise().translate(bytes(sorted(range(256), key=lambda _: chance.random())))


def pieces(spans: Iterable[Span]) -> Iterator[tuple[int, Span]]:
    """With the number of its span. Each is found within two periods in a row."""
    for number, (start, length, origin) in enumerate(spans):
        for offset in range(0, length, PERIOD):
            yield number, Span(start + offset, min(PERIOD, length - offset), origin % PERIOD)
