"""Find what explains the bad tests of one case on one rail, or say what to retest.

A fault holds down all edges, those of one node's sending or receiving side, or a single one. They
are looked for in that order, and each lowers what is expected of its edges, so that a worse fault
under it still shows.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import median_high

from .edges import ALIKE, Edge, Ends, Rules, Side, disjoint, ends_at, facing

Fitness = Callable[[Ends], bool]
_TIE_BREAK = 3  # retests of an edge whose figures disagree
_CONFIRMING = 2  # peers against which a side is retested
_WITNESSES = 4  # peers against which it must be bad, so that three bad links cannot frame it
_CLUSTER_SAMPLES = 3
_CLEARLY = 0.95  # of the limit; nearer to it, two slow figures among thousands happen by chance


@dataclass
class Explanation:
    cluster: float | None = None  # the level that no edge exceeds
    sides: dict[Side, list[Edge]] = field(default_factory=dict)  # to the edges that prove it
    links: list[Edge] = field(default_factory=list)
    unexplained: list[Edge] = field(default_factory=list)
    wanted: list[Ends] = field(default_factory=list)


class _Search:
    def __init__(
        self, edges: dict[Ends, Edge], nodes: Sequence[str], rules: Rules, is_fit: Fitness
    ) -> None:
        self._is_fit = is_fit
        self._edges = edges
        self._nodes = nodes if rules.can_retest else []
        self._rules = rules
        ranked = sorted((edge.value for edge in edges.values()), reverse=True)
        self._top = ranked[len(ranked) // 10]
        self._base = 1.0
        self._clear: set[Side] = set()
        self._pending: set[Side] = set()
        self.found = Explanation()

    def _is_bad(self, edge: Edge, level: float) -> bool:
        return edge.value < self._rules.slow * level

    def _needs_retest(self, edge: Edge, level: float) -> bool:
        rules, value = self._rules, edge.value
        if not rules.can_retest or value == 0 or len(edge.alone) >= _TIE_BREAK:
            return False
        if not edge.alone:
            stands_out = level == 1 and value < min(rules.doubt, rules.passing * self._top)
            return self._is_bad(edge, level) or stands_out
        is_confirmed = max(edge.first or 0, *edge.alone) < _CLEARLY * rules.slow * level
        return not is_confirmed and min(edge.alone) < rules.doubt * level

    def _is_suspect(self, edge: Edge, level: float) -> bool:
        return self._is_bad(edge, level) or self._needs_retest(edge, level)

    def _want(self, edges: Iterable[Edge], level: float, limit: int | None = None) -> list[Ends]:
        return [edge.ends for edge in edges if self._needs_retest(edge, level)][:limit]

    def _looks_uniform(self, bad: Sequence[Edge]) -> bool:
        rules, edges = self._rules, self._edges.values()
        if any(edge.alone and edge.value >= rules.doubt for edge in edges):
            return False
        near_top = sum(edge.value >= ALIKE * self._top for edge in bad)
        return self._top < rules.slow or (self._top < rules.doubt and 3 * near_top >= len(edges))

    def _cluster(self) -> None:
        bad = [edge for edge in self._edges.values() if self._is_bad(edge, 1)]
        if not self._looks_uniform(bad):
            return
        bad.sort(key=lambda edge: (not edge.alone, edge.value < ALIKE * self._top))
        apart = disjoint((edge.ends for edge in bad), _WITNESSES)
        samples = dict.fromkeys([*apart, *(edge.ends for edge in bad[:_CLUSTER_SAMPLES])])
        wanted = self._want([self._edges[ends] for ends in samples][:_CLUSTER_SAMPLES], 1)
        if len(apart) < _WITNESSES and not (self._top == 0 and self._rules.bad_tests() == 1):
            # Three bad nodes could have spoilt every pair so far, but not all pairs among five.
            wanted += [
                pair
                for pair in combinations(self._nodes[:5], 2)
                if self._edges.keys().isdisjoint((pair, pair[::-1])) and self._is_fit(pair)
            ]
        common = set.intersection(*(set(edge.ends) for edge in bad))
        self.found.wanted = wanted
        if not wanted and not common:
            self.found.cluster = self._base = self._top
            if self._top and not self._rules.pairs_are_alike:
                # Only failures lie under the lowest figure.
                self._base = min(edge.value for edge in self._edges.values() if edge.value)

    def _probes(self, side: Side, witnesses: int) -> list[Ends]:
        """New peers, of those that have passed if there are any."""
        pairs = ((node, ends_at(side, node)) for node in self._nodes if node != side[0])
        unmet = [node for node, ends in pairs if ends not in self._edges and self._is_fit(ends)]
        passed = [peer for peer in unmet if facing(side, peer) in self._clear]
        if witnesses < _CONFIRMING:
            return [ends_at(side, peer) for peer in (passed or unmet)[: _CONFIRMING - witnesses]]
        return [ends_at(side, peer) for peer in passed[: max(0, _WITNESSES - witnesses)]]

    def _examine(self, side: Side, suspects: list[Edge]) -> None:
        base = self._base
        witnesses = [edge for edge in suspects if self._clear.intersection(edge.sides)]
        confirmed = [edge for edge in witnesses if not self._needs_retest(edge, base)]
        wanted = self._want(witnesses, base, max(0, _CONFIRMING - len(confirmed)))
        if not witnesses and all(self._needs_retest(edge, base) for edge in suspects):
            wanted = self._want(suspects, base, 1)
        is_one_failure = suspects[0].value == 0 and self._rules.bad_tests(side[0]) == 1
        if not wanted and not is_one_failure:
            wanted = self._probes(side, len(witnesses))
        values = sorted(edge.value for edge in witnesses)
        # Two bad links explain two witnesses just as well, unless these show one bottleneck.
        is_one_fault = len(values) > 2 or (len(values) == 2 and values[0] >= ALIKE * values[1])
        if wanted:
            self.found.wanted += wanted
            self._pending.add(side)
        elif is_one_fault:
            self.found.sides[side] = witnesses

    def _sides(self) -> None:
        good: dict[Side, int] = defaultdict(int)
        suspects: dict[Side, list[Edge]] = defaultdict(list)
        for edge in self._edges.values():
            is_suspect = self._is_suspect(edge, self._base)
            for side in edge.sides:
                if is_suspect:
                    suspects[side].append(edge)
                else:
                    good[side] += len(self._edges) if edge.alone else 1
        # Among many bad figures, one good one is noise, unless a retest has given it.
        self._clear = {side for side in good if 9 * good[side] >= len(suspects.get(side, ()))}
        for side, own in suspects.items():
            if side not in self._clear:
                self._examine(side, own)

    def _links(self) -> None:
        found, base = self.found, self._base
        drops = {
            side: median_high(edge.value for edge in proof) / base
            for side, proof in found.sides.items()
        }
        for edge in self._edges.values():
            level = base * math.prod(drops.get(side, 1) for side in edge.sides)
            if not self._is_suspect(edge, level):
                continue
            is_open = self._needs_retest(edge, level)
            if is_open and self._pending.isdisjoint(edge.sides):
                found.wanted.append(edge.ends)
            is_isolated = all(side in self._clear or side in drops for side in edge.sides)
            was_retested = bool(edge.alone and edge.value)
            is_repeated = was_retested or self._rules.bad_tests(*edge.ends) > 1
            if is_isolated and is_repeated and not is_open:
                found.links.append(edge)
            elif self._is_bad(edge, level):
                found.unexplained.append(edge)

    def run(self) -> Explanation:
        if any(self._is_suspect(edge, 1) for edge in self._edges.values()):
            self._cluster()
            if self.found.wanted:
                self.found.unexplained = [e for e in self._edges.values() if self._is_bad(e, 1)]
            elif self._base:
                self._sides()
                self._links()
        return self.found

    def run_apart(self) -> Explanation:
        edges = self._edges.values()
        suspects = [edge for edge in edges if self._is_suspect(edge, 1)]
        self.found.wanted = self._want(suspects, 1)
        for edge in suspects:
            node = edge.ends[0]
            is_repeated = bool(edge.alone and edge.value) or self._rules.bad_tests(node) > 1
            if is_repeated and len(suspects) < len(edges) and not self._needs_retest(edge, 1):
                self.found.sides.update({side: [edge] for side in edge.sides})
            elif self._is_bad(edge, 1):
                self.found.unexplained.append(edge)
        return self.found


def explain(
    edges: dict[Ends, Edge], nodes: Sequence[str], rules: Rules, is_fit: Fitness
) -> Explanation:
    """A retest may use those pairs of `nodes` that are fit. In storage, an edge has one node."""
    if not edges:
        return Explanation()
    search = _Search(edges, nodes, rules, is_fit)
    return search.run_apart() if all(a == b for a, b in edges) else search.run()
