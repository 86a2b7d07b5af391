"""The switch or port that does worse under load than its peers, by more than collisions explain."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median

from ..model.results import Finding, Results, SwitchLoad, TestResult
from ..model.text import listed
from ..settings.criteria import Criteria
from . import counters
from .edges import WAYS, Way
from .evidence import VERBS
from .speed import percent

_WORSE = 0.7  # than its peers
_AS_DESIGNED = 0.75  # of what the oversubscription leaves; no switch is blamed above it
_DEVIATIONS = 5
_FAR_UNDER, _ENOUGH_ROUNDS = 2 / 3, 4  # the floor; a leaf that always is needs no statistics
_LEAST_SPREAD, _LEAST_SHARE = 0.03, 0.01
_AS_FULL = 0.9  # a fuller leaf has more flows on its uplinks, and so is no peer of an emptier one
_FAIR_ENOUGH = 1 / 3  # of its part, from which a sender of an incast is as good as any
_NODES_FOR_ONE, _MOST_MISSES = 8, 8
_OF_MATES = 0.7  # of the deviations


@dataclass(eq=False)
class Stream:
    """All that one NIC received in one round."""

    flows: list[TestResult]
    figures: list[float]
    rate: float
    stays_on_leaf: bool

    @property
    def gb_s(self) -> float:
        return sum(self.figures)

    @property
    def share(self) -> float:
        return self.gb_s / self.rate

    @cached_property
    def log_share(self) -> float:
        """Collisions divide, so only on this scale are they symmetric."""
        return math.log(max(self.share, _LEAST_SHARE))

    def node(self, way: Way) -> str:
        return self.flows[0].nodes[way == "receive"]

    @property
    def rail(self) -> int | None:
        return self.flows[0].rail


@dataclass(frozen=True)
class _Group:
    """A leaf, or a port whose leaf is unknown."""

    leaf: str | None
    port: tuple[str, int | None] | None = None


_Streams = dict[tuple[_Group, Way], list[Stream]]


def _by_group(streams: Sequence[Stream], results: Results) -> _Streams:
    found: _Streams = defaultdict(list)
    for stream in streams:
        for way in WAYS:
            port = (stream.node(way), stream.rail)
            leaf = results.switch_of(*port)
            found[_Group(leaf, None if leaf else port), way].append(stream)
    return found


def _mean_share(streams: Sequence[Stream]) -> float | None:
    return fmean(stream.share for stream in streams) if streams else None


def of_switches(streams: Sequence[Stream], results: Results) -> list[SwitchLoad]:
    groups = _by_group(streams, results)
    return [
        SwitchLoad(
            leaf,
            [node for node, own in results.switches.items() if leaf in own],
            *(_mean_share(groups[_Group(leaf), way]) for way in WAYS),
        )
        for leaf in dict.fromkeys(filter(None, (group.leaf for group, _ in groups)))
    ]


def _level(streams: Sequence[Stream]) -> float:
    return fmean(stream.log_share for stream in streams)


def _best_round(streams: Sequence[Stream]) -> float:
    """Of enough rounds that collisions cannot have spoilt them all."""
    rounds: dict[int | None, list[float]] = defaultdict(list)
    for stream in streams:
        rounds[stream.flows[0].round].append(stream.share)
    return max(map(fmean, rounds.values())) if len(rounds) >= _ENOUGH_ROUNDS else math.inf


def _spread(groups: Collection[Sequence[Stream]]) -> float:
    """Of a flow's figure around its group's."""
    squares = sum(
        (stream.log_share - level) ** 2
        for own in groups
        for level in [_level(own)]
        for stream in own
    )
    return max(math.sqrt(squares / max(1, sum(len(own) - 1 for own in groups))), _LEAST_SPREAD)


class _Switches:
    """The worst comes first, and takes its flows from the groups at their other ends."""

    def __init__(self, streams: Sequence[Stream], results: Results, criteria: Criteria) -> None:
        self._groups = _by_group(streams, results)
        self._sizes = {key: len(own) for key, own in self._groups.items()}
        self._criteria = criteria
        self.taken: set[Stream] = set()
        self.slow: dict[_Group, dict[Way, list[Stream]]] = {}
        self.typical = 0.0  # the share that the first one's peers have reached

    def _left(self, group: _Group, way: Way) -> list[Stream]:
        return [stream for stream in self._groups.get((group, way), ()) if stream not in self.taken]

    def _peers(self, group: _Group, own: Collection[Stream]) -> list[list[Stream]]:
        size = _AS_FULL * max(self._sizes.get((group, way), 0) for way in WAYS)
        others = (
            [stream for stream in self._left(*key) if stream not in own]
            for key, count in self._sizes.items()
            if key[0] != group and (key[0].leaf is None) == (group.leaf is None) and count >= size
        )
        return [streams for streams in others if len(streams) > 1]

    def _examine(self, group: _Group, deviations: float) -> dict[Way, list[Stream]]:
        by_way = {way: own for way in WAYS if (own := self._left(group, way))}
        everything = [stream for own in by_way.values() for stream in own]
        peers = self._peers(group, set(everything))
        if len(peers) < 2 or len(everything) < 2:
            return {}
        level, spread = median(map(_level, peers)), _spread([*peers, *by_way.values()])
        # On a leaf, a flow and the one that it collides with are one piece of evidence.
        weight, floor = 2 if group.leaf else 1, self._criteria.load_floor

        def is_behind(own: Sequence[Stream]) -> bool:
            unsure = spread * math.sqrt(weight / len(own) + weight / sum(map(len, peers)))
            gap = max(deviations * unsure, -math.log(_WORSE))
            if group.leaf and level > math.log(floor) and _best_round(own) < _FAR_UNDER * floor:
                return True
            return len(own) > 1 and _level(own) < level - gap and not self._is_as_designed(own)

        ways = {way: own for way, own in by_way.items() if is_behind(own)}
        if not ways and not is_behind(everything):
            return {}
        self.typical = self.typical or fmean(s.share for own in peers for s in own)
        return ways or by_way

    def _is_as_designed(self, own: Sequence[Stream]) -> bool:
        return fmean(s.share for s in own) >= _AS_DESIGNED / self._criteria.oversubscription

    def run(self) -> None:
        levels = {key: _level(own) for key, own in self._groups.items()}
        typical = sorted(levels.values())[len(levels) * 3 // 4] if levels else 0
        low = (
            key
            for key in sorted(levels, key=levels.__getitem__)
            if levels[key] < typical + math.log(_WORSE)
        )
        misses = 0
        for group in dict.fromkeys(group for group, _ in low):
            # Once a port is named, less suffices for the others of its unknown leaf.
            has_mate = bool(group.port) and any(named.port for named in self.slow)
            if ways := self._examine(group, _DEVIATIONS * (_OF_MATES if has_mate else 1)):
                self.slow[group] = ways
                self.taken.update(stream for own in ways.values() for stream in own)
            elif (misses := misses + 1) > _MOST_MISSES:
                break


def _finding(groups: Sequence[_Group], search: _Switches, results: Results) -> Finding:
    by_way = [entry for group in groups for entry in search.slow[group].items()]
    streams = [stream for _, own in by_way for stream in own]
    ways = {way for way, _ in by_way}
    side = ways.pop() if len(ways) == 1 else "both"
    leaf = groups[0].leaf
    nodes = [node for node, own in results.switches.items() if leaf and leaf in own]
    nodes = nodes or sorted({stream.node(way) for way, own in by_way for stream in own})
    rails = sorted({stream.rail for stream in streams if stream.rail is not None})
    figures = (
        f"under load: {percent(fmean(stream.share for stream in streams))} of line rate in "
        f"{len(streams)} flows, where its peers reach {percent(search.typical)}"
        + counters.evidence([flow for stream in streams for flow in stream.flows])
    )
    if len(nodes) == 1 and not leaf:
        step = "check its switch's uplinks, and its PCIe links and cores; then run again"
        return Finding("node", nodes, f"slow to {VERBS[side]} only {figures}", step, side, rails)
    name = (
        f"switch {leaf}" if leaf else f"the switch of {len(nodes)} nodes, as the results show it,"
    )
    step = "look for uplinks of that switch that are down or slow; then run again"
    message = f"{name} is slow to {VERBS[side]} {figures}"
    return Finding("switch", nodes, message, step, side, rails, [leaf] if leaf else [])


def _switches(
    streams: Sequence[Stream], results: Results, criteria: Criteria
) -> tuple[list[Finding], set[Stream]]:
    search = _Switches(streams, results, criteria)
    search.run()
    unnamed = [group for group in search.slow if not group.leaf]
    causes = [*([group] for group in search.slow if group.leaf), *filter(None, [unnamed])]
    return [_finding(groups, search, results) for groups in causes], search.taken


def _figures(pattern: str, stream: Stream) -> Iterator[tuple[str, Way, float]]:
    """What it shows of each port. A sender of an incast has its fair part as its rate."""
    yield stream.node("receive"), "receive", stream.share
    for flow, figure in zip(stream.flows, stream.figures, strict=True):
        part = figure * len(stream.flows) / stream.rate
        yield flow.nodes[0], "send", part if pattern == "duplex" else min(1, part / _FAIR_ENOUGH)


def _ports(
    pattern: str, streams: Sequence[Stream], is_crowded: bool
) -> tuple[list[Finding], set[Stream]]:
    """A port is as good as its best round."""
    best: dict[tuple[str, Way, int | None], float] = defaultdict(float)
    for stream in streams:
        for node, way, share in _figures(pattern, stream):
            best[node, way, stream.rail] = max(best[node, way, stream.rail], share)
    typical = median(best.values()) if best else 0
    slow = {port: share for port, share in best.items() if share < _WORSE * typical}
    nodes = sorted({node for node, *_ in slow})
    touched = {
        s for s in streams if any((n, w, s.rail) in slow for n, w, _ in _figures(pattern, s))
    }
    are_others_slow = any(s.share < _WORSE * typical for s in streams if s not in touched)
    are_few = len(nodes) <= max(1, len({node for node, *_ in best}) // _NODES_FOR_ONE)
    is_on_leaves = all(stream.stays_on_leaf for stream in touched)
    if not is_on_leaves and (are_others_slow or not are_few or is_crowded):
        return [], set()
    findings = []
    for node in nodes:
        own = {port: share for port, share in slow.items() if port[0] == node}
        ways = {way for _, way, _ in own}
        side = ways.pop() if len(ways) == 1 else "both"
        rails = sorted({rail for *_, rail in own if rail is not None})
        where = f" on rail {listed(map(str, rails))}" if rails else ""
        message = (
            f"slow to {VERBS[side]}{where} only in {pattern}: {percent(median(own.values()))} of "
            f"line rate at best, where the others reach {percent(typical)}"
        )
        step = "check its PCIe link, and flow and congestion control on its port; then run again"
        findings.append(Finding("node", [node], message, step, side, rails))
    return findings, touched


def find(
    pattern: str, streams: Sequence[Stream], results: Results, criteria: Criteria, is_crowded: bool
) -> tuple[list[Finding], list[Stream]]:
    """The findings, and the streams that they do not explain."""
    if pattern == "bisection":
        found, taken = _switches(streams, results, criteria)
    else:
        found, taken = _ports(pattern, streams, is_crowded)
    return found, [stream for stream in streams if stream not in taken]
