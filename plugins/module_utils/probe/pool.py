"""A rank's pool of KV pages: where they lie, and which ones a request takes."""

from __future__ import annotations

import random
from collections.abc import Sequence

from ..contract import kv
from ..contract.kv import Leg, Side, Traffic


def _unmerged(pages: list[int]) -> list[int]:
    """NIXL would join two pages that follow each other on both sides."""
    for place in range(1, len(pages)):
        if pages[place] == pages[place - 1] + 1:
            pages[place - 1], pages[place] = pages[place], pages[place - 1]
    return pages


def choose(traffic: Traffic, side: Side, seed: int) -> list[list[int]]:
    """The slots of each request in flight. As in vLLM, all layers of a group use the same pages."""
    # Of its methods, only random() gives the same on every version of Python.
    chance, first = random.Random(f"{side} {seed}"), 0
    requests: list[list[int]] = [[] for _ in range(traffic["in_flight"])]
    for layers, count in traffic["pages"]:
        size = kv.layer_slots(traffic, count)
        free = sorted(range(size - 1), key=lambda _: chance.random())
        starts = range(first, first + layers * size, size)
        for number, slots in enumerate(requests):
            pages = _unmerged(free[number * count : (number + 1) * count])
            slots += [start + page for start in starts for page in pages]
        first = starts.stop
    return requests


def offsets(traffic: Traffic, leg: Leg, side: Side) -> Sequence[int]:
    """Of a leg's part of each slot."""
    page = kv.page_bytes(traffic, side)
    return range(leg.offset(side), kv.slot_count(traffic) * page, page)


def control_offset(traffic: Traffic, leg: Leg, side: Side) -> int:
    return leg.offset(side) // leg.length * kv.control_bytes(traffic)
