"""Tests as the verdict sees them: data flows along edges, from a sender to a receiver."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, NamedTuple

Ends = tuple[str, str]  # sender and receiver
Way = Literal["send", "receive"]
Side = tuple[str, Way]
WAYS: tuple[Way, Way] = ("send", "receive")
ALIKE = 0.85  # two figures that one bottleneck explains


class Layer(NamedTuple):
    case: str
    rail: int | None
    clique: str | None = None  # of tests over NVLink, which stay within it


@dataclass(slots=True, eq=False)
class Edge:
    """Figures are shares of the reference. A failed test counts as 0."""

    ends: Ends
    first: float | None = None  # measured beside other tests
    calm: list[float] = field(default_factory=list)  # in a survey, beside few others
    alone: list[float] = field(default_factory=list)
    had_other_rails: bool = False  # beside its first test
    is_mistake: bool = False  # it has failed through the set-up

    @property
    def value(self) -> float:
        if not (self.calm or self.alone):
            return self.first or 0
        if self.first == 0 or 0 in self.alone or 0 in self.calm:
            return 0
        return median(self.alone) if self.alone else max(self.first or 0, *self.calm)

    @property
    def retests(self) -> int:
        return len(self.calm) + len(self.alone)

    @property
    def sides(self) -> tuple[Side, Side]:
        return sides_of(self.ends)


@dataclass(frozen=True)
class Rules:
    slow: float
    passing: float
    can_retest: bool  # otherwise, several bad tests must confirm each other
    pairs_are_alike: bool  # otherwise, being slower than other pairs is no fault
    bad_tests: Callable[..., int]  # how many have all of these nodes, in any case

    @property
    def doubt(self) -> float:
        """Under this, noise may have lifted a slow figure."""
        return (self.slow + self.passing) / 2

    def is_good(self, edge: Edge) -> bool:
        return edge.value >= (self.slow if edge.retests else self.doubt)


def sides_of(ends: Ends) -> tuple[Side, Side]:
    return (ends[0], "send"), (ends[1], "receive")


def ends_at(side: Side, peer: str) -> Ends:
    return (side[0], peer) if side[1] == "send" else (peer, side[0])


def opposite(way: Way) -> Way:
    return "receive" if way == "send" else "send"


def facing(side: Side, peer: str) -> Side:
    return peer, opposite(side[1])


def disjoint(pairs: Iterable[Ends], limit: int) -> list[Ends]:
    chosen: list[Ends] = []
    for pair in pairs:
        if all(node not in pair for other in chosen for node in other):
            chosen.append(pair)
            if len(chosen) == limit:
                break
    return chosen


def are_spread(pairs: Iterable[Ends]) -> bool:
    """Whether no one node takes part in all of them."""
    common: set[str] | None = None
    for pair in pairs:
        common = set(pair) if common is None else common.intersection(pair)
        if not common:
            return True
    return False
