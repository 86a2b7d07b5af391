"""The load patterns: who sends to whom, all at once, in each of their rounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Callable, NamedTuple

from .pairing import Pair, across, neighbours, spread

_INCAST_GROUP = 4
_BISECTIONS = 4
MAX_FLOW_BLOCK = 16 << 20
# Of nixlbench, whose rows after the first keep the load up for 14 times as long again.
MAX_FLOW_BATCH = 8


def _both_ways(pairs: list[Pair]) -> list[Pair]:
    return [*pairs, *((b, a) for a, b in pairs)]


def _duplex(names: Sequence[str]) -> Iterator[list[Pair]]:
    """With the neighbour on either side, so that one peer cannot frame a node."""
    yield _both_ways(neighbours(names))
    if len(names) > 2:
        yield _both_ways(neighbours([*names[1:], names[0]]))


def _incast(names: Sequence[str]) -> Iterator[list[Pair]]:
    """In groups of three to five neighbours, each of which receives once."""
    count = (len(names) + _INCAST_GROUP - 2) // _INCAST_GROUP
    edges = [n * len(names) // count for n in range(count + 1)]
    groups = [names[start:end] for start, end in zip(edges, edges[1:])]
    for turn in range(max(map(len, groups))):
        own = (group for group in groups if turn < len(group))
        yield [(sender, group[turn]) for group in own for sender in group if sender != group[turn]]


def _bisection(names: Sequence[str]) -> Iterator[list[Pair]]:
    half = (len(names) + 1) // 2
    for shift in spread(range(half), min(half, _BISECTIONS)):
        yield _both_ways(across(names, shift))


class Pattern(NamedTuple):
    least_nodes: int
    most_flows: int  # that begin or end at one NIC
    # Senders and receivers, of nodes in the order of their switches.
    rounds: Callable[[Sequence[str]], Iterator[list[Pair]]]


DEFAULT_PATTERN = "bisection"
PATTERNS = {
    "duplex": Pattern(2, 2, _duplex),
    "incast": Pattern(3, _INCAST_GROUP, _incast),
    "bisection": Pattern(4, 2, _bisection),
}
