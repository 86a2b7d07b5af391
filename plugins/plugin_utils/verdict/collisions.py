"""Tell flows that have only collided with others from slow links, with a share of the retests.

On a healthy, statically routed fabric most first figures across switches can be slow. So the
worst are retested alone, and once those come out fast, the others are put down to collisions.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from ..model.results import TestResult
from .edges import Edge, Ends, Layer, Side, disjoint
from .survey import Ground

_ALL_SHARE, _WORST_SHARE = 0.5, 0.25  # of the retests: if that covers all suspects, and otherwise
_FOR_A_SIDE = 3
Suspect = tuple[Layer, Edge]


class Crowding(NamedTuple):
    is_crowded: bool  # flows are known to collide
    stays_on_leaf: Callable[[TestResult], bool]  # and so cannot


@dataclass
class Sifting:
    is_crowded: bool
    excused: list[Suspect] = field(default_factory=list)
    open: list[Suspect] = field(default_factory=list)
    wanted: list[tuple[Layer, Ends]] = field(default_factory=list)


def _cleared(ground: Ground) -> list[Edge]:
    """The edges that were slow beside others, and fast when retested."""
    return [e for e in ground.good if e.retests and 0 < (e.first or 0) < ground.rules.doubt]


def _collided(grounds: Collection[Ground], on_a_leaf: bool = False) -> bool:
    """One node or link that comes and goes would not slow two pairs with no node in common."""
    pairs = (
        edge.ends
        for ground in grounds
        for edge in _cleared(ground)
        if (edge.first or 0) < ground.rules.slow
        and (not on_a_leaf or ground.has_one_leaf(edge.ends))
    )
    return len(disjoint(pairs, 2)) == 2


def leaves_hold(grounds: Collection[Ground]) -> bool:
    """Not if a label stands for several switches, as a Slurm block may."""
    return not _collided(grounds, on_a_leaf=True)


def _suspects(ground: Ground, taken: Collection[Ends], bad_pairs: Collection[Ends]) -> list[Edge]:
    """Those that a collision can explain. Nothing else is known against them or their NICs."""
    confirmed = Counter(side for edge in ground.bad if edge.alone for side in edge.sides)
    return [
        edge
        for edge in (*ground.bad, *ground.doubtful)
        if edge.value
        and not edge.alone
        and edge.ends not in taken
        and edge.ends not in bad_pairs
        and all(side not in ground.unclear and confirmed[side] < _FOR_A_SIDE for side in edge.sides)
    ]


def _worst(suspects: Sequence[Suspect], grounds: Collection[Ground], count: int) -> list[Suspect]:
    """A slow link is slow in every case, and perhaps on every rail and both ways."""
    values: dict[Ends, list[float]] = defaultdict(list)
    for ground in grounds:
        for ends, edge in ground.edges.items():
            values[ends].append(edge.value)
    means = {ends: fmean(own) for ends, own in values.items()}

    def badness(suspect: Suspect) -> float:
        edge = suspect[1]
        return 2 * edge.value + means[edge.ends] + means.get(edge.ends[::-1], means[edge.ends])

    chosen: dict[Ends, Suspect] = {}
    uses: Counter[tuple[Layer, Side]] = Counter()
    for layer, edge in sorted(suspects, key=badness):
        sides = [(layer, side) for side in edge.sides]
        if edge.ends not in chosen and all(uses[side] < _FOR_A_SIDE for side in sides):
            chosen[edge.ends] = (layer, edge)
            uses.update(sides)
            if len(chosen) == count:
                break
    return list(chosen.values())


def sift(
    grounds: Mapping[Layer, Ground], taken: Mapping[Layer, Collection[Ends]], retests: int
) -> Sifting:
    """`taken` edges have another explanation. What this leaves out is retested as any suspect."""
    all_grounds = grounds.values()
    cleared = [edge for ground in all_grounds for edge in _cleared(ground)]
    found = Sifting(_collided(all_grounds))
    bad_pairs = {edge.ends for own in all_grounds for edge in own.bad if edge.alone}
    bad_pairs |= {ends[::-1] for ends in bad_pairs}
    suspects = [
        (layer, edge)
        for layer, ground in grounds.items()
        for edge in _suspects(ground, taken[layer], bad_pairs)
    ]
    inner = {id(edge) for layer, edge in suspects if grounds[layer].crosses_no_uplink(edge.ends)}
    if (
        len(inner) <= _WORST_SHARE * retests
        or sum(bool(edge.alone) for edge in cleared) >= _WORST_SHARE * retests
    ):
        suspects = [suspect for suspect in suspects if id(suspect[1]) not in inner]
    spent = len({edge.ends for edge in cleared if edge.alone})
    if retests and len(suspects) + sum(len(e.alone) for e in cleared) <= _ALL_SHARE * retests:
        return found
    lacking = int(_WORST_SHARE * retests) - sum(bool(edge.alone) for edge in cleared)
    untried = spent < len({edge.ends for _, edge in suspects})
    if lacking > 0 and suspects and (untried or not found.is_crowded):
        found.wanted = [(layer, e.ends) for layer, e in _worst(suspects, all_grounds, lacking)]
        found.open = suspects
    elif found.is_crowded:
        found.excused = suspects
    return found
