"""Retests that sort out the fabric: many, but few at once, so that their flows seldom collide."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .edges import Edge, Ends, Layer, Rules, Side, ends_at, opposite

_NODES_A_FLOW = 8  # in a first look; each further look halves the flows
_LEAST_ROUNDS = 8
_LOOKS = 3
ALONE = 64  # so many halvings leave one pair


class Look(NamedTuple):
    """One pair, on these rails at once."""

    case: str
    rails: tuple[int | None, ...]
    ends: Ends
    halvings: int = 0


def in_rounds(looks: Iterable[Look], nodes: int) -> Iterator[list[Look]]:
    """Dealt out in turn, so that neighbours, which share uplinks, come in different rounds."""
    alike: dict[tuple[str, int], list[Look]] = defaultdict(list)
    for look in looks:
        halvings = look.halvings + (len(look.rails) > 1)
        alike[look.case, max(1, nodes // _NODES_A_FLOW >> halvings)].append(look)
    for (_, width), own in alike.items():
        count = min(len(own), max(math.ceil(len(own) / width), _LEAST_ROUNDS))
        rounds: list[list[Look]] = [[] for _ in range(count)]
        busy: list[set[str]] = [set() for _ in range(count)]
        for turn, look in enumerate(own):
            places = ((turn + step) % len(rounds) for step in range(len(rounds)))
            free = (n for n in places if len(rounds[n]) < width and busy[n].isdisjoint(look.ends))
            place = next(free, len(rounds))
            if place == len(rounds):
                rounds.append([])
                busy.append(set())
            rounds[place].append(look)
            busy[place].update(look.ends)
        yield from filter(None, rounds)


class Ground:
    """One case on one rail: its nodes, their leaves, and what each side has reached at best."""

    def __init__(
        self,
        layer: Layer,
        edges: Mapping[Ends, Edge],
        able: Sequence[str],
        leaf_of: Callable[[str], str | None],
        rules: Rules,
    ) -> None:
        self.layer, self.edges, self.rules = layer, edges, rules
        tested = dict.fromkeys(node for ends in edges for node in ends)
        self.nodes = list(dict.fromkeys([*filter(tested.__contains__, able), *tested]))
        self.place = {node: place for place, node in enumerate(self.nodes)}
        self.leaves = {node: leaf for node in self.nodes if (leaf := leaf_of(node))}
        if len(self.leaves) == len(self.nodes) and len(set(self.leaves.values())) == 1:
            self.leaves = {}  # one name for all may as well stand for a whole fabric
        self.leaves_hold = True  # no flows have collided within one
        self._mates: dict[str, list[str]] = defaultdict(list)
        for node, leaf in self.leaves.items():
            self._mates[leaf].append(node)
        self.good: list[Edge] = []
        self.bad: list[Edge] = []
        self.doubtful: list[Edge] = []
        self.best: dict[Side, float] = defaultdict(float)
        for edge in edges.values():
            value = edge.value
            is_good = value >= rules.slow and rules.is_good(edge)
            (self.good if is_good else self.doubtful if value >= rules.slow else self.bad).append(
                edge
            )
            for side in edge.sides:
                self.best[side] = max(self.best[side], value)
        self.clear = {side for edge in self.good for side in edge.sides}
        self.unclear: dict[Side, list[Edge]] = defaultdict(list)  # to their bad edges
        for edge in self.bad:
            for side in edge.sides:
                if side not in self.clear:
                    self.unclear[side].append(edge)

    def look(self, ends: Ends, halvings: int = 0) -> Look:
        return Look(self.layer.case, (self.layer.rail,), ends, halvings)

    def crosses_no_uplink(self, ends: Ends) -> bool:
        return self.leaves_hold and self.has_one_leaf(ends)

    def has_one_leaf(self, ends: Ends) -> bool:
        return ends[0] in self.leaves and self.leaves[ends[0]] == self.leaves.get(ends[1])

    def mates(self, node: str) -> list[str]:
        """The others on its leaf."""
        return [other for other in self._mates.get(self.leaves.get(node, ""), ()) if other != node]

    def after(self, node: str, others: Sequence[str], step: int) -> str | None:
        """One of `others`, which are in order. A step of 0 gives the next."""
        start = bisect_right(others, self.place[node], key=self.place.__getitem__) + step
        found = (others[(start + more) % len(others)] for more in range(min(2, len(others))))
        return next((other for other in found if other != node), None)

    def unsettled(self) -> dict[Side, int]:
        """The sides that collisions may have kept from showing their rate, and their looks."""
        looks = {side: sum(edge.retests for edge in bad) for side, bad in self.unclear.items()}
        return {side: count for side, count in looks.items() if count < _LOOKS and self.best[side]}

    def looks_at(self, unsettled: Mapping[Side, int]) -> Iterator[Look]:
        """Against a node of the same leaf if there is one. A first look serves both its ends."""
        peers = {
            (way, is_first): [
                node
                for node in self.nodes
                if (unsettled.get((node, way)) == 0 if is_first else (node, way) in self.clear)
            ]
            for way in ("send", "receive")
            for is_first in (True, False)
        }
        served: set[Side] = set()
        for side in sorted(unsettled, key=lambda side: (side[1] != "send", self.place[side[0]])):
            if side in served:
                continue
            node, count, way = side[0], unsettled[side], opposite(side[1])
            mates = self.mates(node)
            choices = (
                [mate for mate in mates if (mate, way) in self.clear] or mates * (count == 0),
                peers[way, True] if count == 0 and side[1] == "send" else [],
                peers[way, False],
                self.nodes,
            )
            # The nearest first, and then ones far from it and from those of the node's neighbours.
            step = count * (self.place[node] + len(self.nodes) // 5)
            peer = next(filter(None, (self.after(node, choice, step) for choice in choices)))
            served.update([(peer, way)] if count == 0 else [])
            yield self.look(ends_at(side, peer), count)
