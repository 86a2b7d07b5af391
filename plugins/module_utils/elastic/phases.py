"""What an elastic plan asks of each rank. A negative rank is killed in that phase."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

Phases = Sequence[Sequence[int]]


class Term(NamedTuple):
    """One process's time as a rank. A rank that returns has a second term."""

    rank: int
    first: int
    last: int
    is_killed: bool  # in its last phase

    @property
    def to_finish(self) -> range:
        return range(self.first, self.last + (not self.is_killed))


def survivors(phase: Sequence[int]) -> list[int]:
    return [rank for rank in phase if rank >= 0]


def victims(phase: Sequence[int]) -> list[int]:
    return [-rank for rank in phase if rank < 0]


def terms(phases: Phases) -> list[Term]:
    """In the order in which they begin."""
    found: list[Term] = []
    current: dict[int, int] = {}  # the place in `found` of each rank that is alive
    for number, phase in enumerate(phases):
        places = {}
        for entry in phase:
            rank = abs(entry)
            if rank not in current:
                found.append(Term(rank, number, number, False))
            places[entry] = place = current.get(rank, len(found) - 1)
            found[place] = found[place]._replace(last=number, is_killed=entry < 0)
        current = {entry: place for entry, place in places.items() if entry >= 0}
    return found


def rank_count(phases: Phases) -> int:
    """With the gaps."""
    return 1 + max(abs(rank) for phase in phases for rank in phase)


def returns(phases: Phases) -> int:
    ranks = [term.rank for term in terms(phases)]
    return len(ranks) - len(set(ranks))
