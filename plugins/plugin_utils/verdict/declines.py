"""What has sunk over many runs: the whole fleet, one rail of all nodes, or a node by itself.

Each is held against the next wider one, so that a slow night for all blames nobody.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, median_high
from typing import Literal, TypeVar

from ..model.history import Decline, History, Trend, VersionChange
from .trend_fit import LEAST_RUNS, Fit, Line, Noise, Series, Shape, noise_of

_FIRST_RUNS = 5
_RECENT_RUNS = 3
_T = TypeVar("_T")


def from_start(trend: Trend) -> list[float | None]:
    """The logarithm of each figure's share of the first ones."""
    start = median([gb_s for gb_s in trend.gb_s if gb_s][:_FIRST_RUNS])
    return [math.log(gb_s / start) if gb_s else None for gb_s in trend.gb_s]


def across(series: Iterable[Series], middle: Callable[[list[float]], float]) -> list[float | None]:
    by_run = ([v for v in values if v is not None] for values in zip(*series, strict=True))
    return [middle(values) if values else None for values in by_run]


def in_percent(series: Series) -> list[float | None]:
    return [None if value is None else round(100 * math.exp(value), 2) for value in series]


def _less(own: Series, others: Series) -> list[float | None]:
    pairs = zip(own, others, strict=True)
    return [None if a is None or b is None else a - b for a, b in pairs]


def _grouped(entries: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


@dataclass(eq=False)
class _Part:
    """Of the fleet, in one case."""

    trends: list[Trend]
    series: Series
    others: Series | None = None
    fit: Fit | None = None

    def __post_init__(self) -> None:
        self.beyond = _less(self.series, self.others) if self.others else self.series
        self.line = Line(self.beyond)

    def has_sunk_as(self, fit: Fit) -> bool:
        """Also by its own figures: one that stays as it was while others gain has not."""
        lines = (self.line, Line(self.series))
        return all(line.drop_as(fit.shape) >= fit.drop / 2 for line in lines)


def _kind(trend: Trend) -> tuple[str, str]:
    return trend.case, "NIC" if trend.rail.isdigit() else trend.rail


class _Search:
    def __init__(self, history: History) -> None:
        self._history = history
        self._places = {run.run_id: place for place, run in enumerate(history.runs)}
        self._series = {trend: from_start(trend) for trend in history.trends}
        self._changes: dict[str, list[VersionChange]] = defaultdict(list)
        for change in history.changes:
            for node in change.nodes:
                self._changes[node].append(change)
        self.fleets: list[_Part] = []
        self.rails: list[_Part] = []
        self.sides: list[_Part] = []
        for trends in _grouped(history.trends, _kind):
            self._divide(trends)

    def _divide(self, trends: list[Trend]) -> None:
        by_rail = _grouped(trends, lambda trend: trend.rail)
        # If half have sunk, the better half stands for the whole.
        medians = [across(map(self._series.__getitem__, own), median_high) for own in by_rail]
        fleet = _Part(trends, across(medians, median_high))
        rails = [_Part(*own, fleet.series) for own in zip(by_rail, medians, strict=True)]
        sides = [_Part([t], self._series[t], rail.series) for rail in rails for t in rail.trends]
        self._judge([fleet], Noise())
        self._judge(rails, noise_of([part.line for part in rails], len(rails)))
        self._judge(sides, noise_of([part.line for part in sides], len(self._series)))
        self.fleets.append(fleet)
        self.rails += rails
        self.sides += sides

    def _judge(self, parts: list[_Part], noise: Noise) -> None:
        for part in parts:
            if part.line.runs[-1] >= len(self._places) - _RECENT_RUNS:
                fit = part.line.decline(noise, self._change_runs(part))
                part.fit = fit if fit and part.has_sunk_as(fit) else None

    def _change_runs(self, part: _Part) -> set[int]:
        nodes = {trend.node for trend in part.trends}
        return {self._places[change.run_id] for node in nodes for change in self._changes[node]}

    def together(self, parts: list[_Part]) -> Iterator[tuple[Fit, list[_Part]]]:
        """Parts that have sunk alike are one decline, even if some alone would not show it."""
        while fits := [part.fit for part in parts if part.fit]:
            fit = max(fits, key=lambda fit: fit.explained)
            alike = [part for part in parts if part.has_sunk_as(fit)]
            # Their median has less noise, and so shows the shape better.
            joint = Line(across((part.beyond for part in alike), median))
            fit = joint.decline(Noise(), self._change_runs(alike[0])) or fit
            alike = [part for part in parts if part in alike or part.has_sunk_as(fit)]
            parts = [part for part in parts if part not in alike]
            yield fit, alike

    def _changes_in(
        self, shape: Shape, parts: list[_Part], nodes: list[str]
    ) -> list[VersionChange]:
        first, last = shape.onset, len(self._places)
        if shape.kind == "step":
            before = max(run for part in parts for run in part.line.runs if run < shape.onset)
            first, last = before + 1, shape.onset
        own = (
            replace(change, nodes=[node for node in change.nodes if node in nodes])
            for change in self._history.changes
            if first <= self._places[change.run_id] <= last
        )
        return [change for change in own if change.nodes]

    def decline(
        self,
        scope: Literal["fleet", "node", "rail", "link"],
        fit: Fit,
        parts: list[_Part],
        nodes: list[str] | None = None,
    ) -> Decline:
        trends = [trend for part in parts for trend in part.trends]
        rails, shape = {trend.rail for trend in trends}, fit.shape
        if nodes is None:
            # The median also sinks if only most of the nodes do.
            sunk = [t for t in trends if Line(self._series[t]).drop_as(shape) >= fit.drop / 2]
            trends = sunk or trends
            nodes = list(dict.fromkeys(trend.node for trend in trends))
        ways = [
            own for own in _grouped(trends, lambda t: t.direction) if 4 * len(own) > len(trends)
        ]
        is_all = rails == {trend.rail for trend in self._history.trends if trend.node in nodes}
        drop = median(part.line.drop_as(shape) for part in parts)
        others = [part.others for part in parts if part.others]
        return Decline(
            "rail" if scope == "node" and not is_all else scope,
            shape.kind,
            nodes,
            [] if is_all else sorted(rails, key=lambda rail: rail.zfill(20)),
            ways[0][0].direction if len(ways) == 1 else "both",
            self._history.runs[shape.onset].run_id,
            round(100 * (1 - math.exp(-drop)), 1),
            self._changes_in(shape, parts, nodes),
            in_percent(across((part.series for part in parts), median_high)),
            in_percent(across(others, fmean)),
        )


def _of_nodes(search: _Search) -> Iterator[Decline]:
    """A side that was tested against only one peer sinks with that peer."""
    own, shared = [], []
    for sides in _grouped(search.sides, lambda part: part.trends[0].node):
        for fit, parts in search.together(sides):
            node, peers = parts[0].trends[0].node, {part.trends[0].only_peer for part in parts}
            peer = peers.pop() if len(peers) == 1 else None
            if peer in (None, node):
                own.append((fit, parts, [node]))
            else:
                shared.append((fit, parts, [node, str(peer)]))
    named = {(t.node, t.rail) for _, parts, _ in own for part in parts for t in part.trends}
    links = [
        (fit, parts, ends)
        for fit, parts, ends in shared
        if not all((ends[1], part.trends[0].rail) in named for part in parts)
    ]
    for _, parts, _ in (*own, *links):
        for part in parts:
            part.trends[0].has_declined = True
    yield from (search.decline("node", *found) for found in own)
    for both in _grouped(links, lambda link: frozenset(link[2])):
        link = search.decline("link", *both[0])
        if link.side == "receive":
            link.nodes, link.side = link.nodes[::-1], "send"
        yield link


def _cause(decline: Decline) -> Hashable:
    """Equal for steps that came with the same new versions, or else in the same run."""
    if decline.shape == "drift" or decline.scope == "link":
        return id(decline)
    return frozenset((c.what, c.after) for c in decline.changes) or (decline.since, *decline.rails)


def _joined(alike: list[Decline], order: Sequence[str]) -> Decline:
    first = min(alike, key=lambda decline: order.index(decline.since))
    changes = [change for decline in alike for change in decline.changes]
    rails = sorted({rail for one in alike for rail in one.rails}, key=lambda rail: rail.zfill(20))
    is_all = not all(decline.rails for decline in alike)
    return replace(
        first,
        scope="node" if is_all and len(alike) > 1 else first.scope,
        nodes=list(dict.fromkeys(node for decline in alike for node in decline.nodes)),
        rails=[] if is_all else rails,
        side=first.side if len({decline.side for decline in alike}) == 1 else "both",
        percent=round(median(decline.percent for decline in alike), 1),
        changes=[
            replace(own[0], nodes=list(dict.fromkeys(n for change in own for n in change.nodes)))
            for own in _grouped(changes, lambda c: (c.run_id, c.what, c.before, c.after))
        ],
        levels=across((one.levels for one in alike), lambda values: round(fmean(values), 2)),
    )


def judge(history: History) -> None:
    """Complete it with its declines: those of the fleet first, then the worst."""
    history.is_judged = len(history.runs) >= LEAST_RUNS
    if not history.is_judged:
        return
    search, order = _Search(history), [run.run_id for run in history.runs]
    wide = [*search.together(search.fleets), *search.together(search.rails)]
    narrow = (_joined(alike, order) for alike in _grouped(_of_nodes(search), _cause))
    history.declines = [search.decline("fleet", *found) for found in wide]
    history.declines += sorted(narrow, key=lambda decline: -decline.percent)
