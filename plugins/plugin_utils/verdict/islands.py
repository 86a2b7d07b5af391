"""Find the switch behind many bad tests of one case on one rail.

An island is a set of nodes that share a leaf, or that reach each other along good edges. A healthy
fabric is one island once enough pairs have met. One that stays apart lies behind a slow switch: a
slow NIC would be slow with its leaf's other nodes too, and several nodes have the same fault.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise

from .edges import ALIKE, WAYS, Edge, Ends, Side, Way, are_spread, ends_at, opposite
from .graphs import components, reachable
from .survey import ALONE, Ground, Look

_CALM_TRIES = 2
_CONFIRMING = 2  # retests alone, of different nodes on both sides
_MOST_RETESTS = 4
_MANY = 8  # islands, beyond which not each meets each
_ONE_LEVEL = 0.8  # the lowest of a leaf's figures, against the highest
# Slow nodes at one level that are no chance: next to each other in the inventory, or anywhere.
_IN_A_ROW, _SCATTERED = 3, 4


@dataclass
class Cut:
    nodes: frozenset[str]
    ways: list[Way]  # as seen from these nodes
    proof: list[Edge]
    is_slow_within: bool = False
    has_core: bool = True  # two other switches do well with each other
    is_guess: bool = False  # only their equal figures join these nodes
    is_mixed: bool = False  # they are of several switches

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Of the figures that it explains, when nothing else runs."""
        values = [edge.value for edge in self.proof]
        return _ONE_LEVEL * min(values), max(values) / _ONE_LEVEL

    def crosses(self, ends: Ends) -> bool:
        sends, receives = (node in self.nodes for node in ends)
        if sends and receives:
            return self.is_slow_within or self.is_mixed
        return (sends and "send" in self.ways) or (receives and "receive" in self.ways)


@dataclass
class Parting:
    cuts: list[Cut] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    open: set[str] = field(default_factory=set)  # the nodes whose bad tests must wait for those


@dataclass(eq=False)
class _Island:
    nodes: list[str]
    # The bad edges to and from other islands, in the ways in which no good one leads to the main.
    bad: dict[Way, list[Edge]] = field(default_factory=dict)


def _far_end(edge: Edge, way: Way) -> Side:
    return edge.sides[way == "send"]


class _Search:
    def __init__(self, ground: Ground) -> None:
        self._ground, self._rules = ground, ground.rules
        self.found = Parting()
        joins = [edge.ends for edge in ground.good]
        on_leaf: dict[str, list[str]] = defaultdict(list)
        for node, leaf in ground.leaves.items():
            on_leaf[leaf].append(node)
        joins += (way for own in on_leaf.values() for p in pairwise(own) for way in (p, p[::-1]))
        parts = components(ground.nodes, joins)
        islands = [_Island(sorted(part, key=ground.place.__getitem__)) for part in parts]
        islands.sort(key=lambda island: ground.place[island.nodes[0]])
        self._island_of = {node: island for island in islands for node in island.nodes}
        self._main = max(islands, key=self._strength)
        pivot = self._main.nodes[0]
        joined = {
            "send": reachable(pivot, (ends[::-1] for ends in joins)),
            "receive": reachable(pivot, joins),
        }
        self._met: set[tuple[_Island, _Island]] = set()
        for edge in (*ground.bad, *ground.doubtful, *ground.good):
            if edge.retests or not edge.had_other_rails or self._rules.is_good(edge):
                self._met.add((self._island_of[edge.ends[0]], self._island_of[edge.ends[1]]))
        for edge in ground.bad:
            near, far = (self._island_of[node] for node in edge.ends)
            for island, (node, way) in zip((near, far), edge.sides, strict=True):
                if near is not far and node not in joined[way] and not edge.is_mistake:
                    island.bad.setdefault(way, []).append(edge)
        self._apart = [island for island in islands if self._stands_apart(island)]
        self._has_majority = 2 * len(self._main.nodes) > len(ground.nodes)
        self._able: dict[Side | tuple[_Island, Way], list[str]] = {}

    def _strength(self, island: _Island) -> int:
        return sum((node, way) in self._ground.clear for node in island.nodes for way in WAYS)

    def _stands_apart(self, island: _Island) -> bool:
        """Unless one node explains all its bad edges. A node by itself may yet find its leaf."""
        if len(island.nodes) > 1:
            spread = (w for w, bad in island.bad.items() if are_spread(e.ends for e in bad))
            island.bad = {way: island.bad[way] for way in list(spread)}
        return bool(island.bad)

    def _best_nodes(self, island: _Island, way: Way) -> list[str]:
        if (island, way) not in self._able:
            clear = [node for node in island.nodes if (node, way) in self._ground.clear]
            self._able[island, way] = clear or island.nodes
        return self._able[island, way]

    def _look(self, island: _Island, way: Way, other: _Island, step: int, halvings: int) -> None:
        own = self._best_nodes(island, way)
        side: Side = (own[step % len(own)], way)
        peers = self._best_nodes(other, opposite(way))
        peer = self._ground.after(side[0], peers, self._ground.place[side[0]] * (step > 0) + step)
        self._ask(ends_at(side, str(peer)), halvings)

    def _ask(self, ends: Ends, halvings: int) -> None:
        if ends not in self._ground.edges or self._ground.edges[ends].retests < _MOST_RETESTS:
            self.found.looks.append(self._ground.look(ends, halvings))

    def _meet(self, island: _Island, other: _Island, step: int = 0) -> None:
        for way in WAYS:
            self._look(island, way, other, step, 0)

    def _is_stuck(self, island: _Island) -> bool:
        """A single node that nothing has shown at its rate."""
        node = island.nodes[0]
        return len(island.nodes) == 1 and any((node, w) in self._ground.unclear for w in island.bad)

    def _join_up(self) -> bool:
        """Without a main island that is worth the name, each tries its next neighbours first."""
        ring = [*self._apart, self._main]
        for place, island in enumerate(self._apart):
            edges = (edge for bad in island.bad.values() for edge in bad if edge.retests)
            tried = {self._island_of[node] for edge in edges for node in edge.ends} - {island}
            following = (ring[(place + step) % len(ring)] for step in range(1, len(ring)))
            untried = next((other for other in following if other not in tried), None)
            if untried and len(tried) <= _CALM_TRIES and not self._is_stuck(island):
                self._meet(island, untried, len(tried))
        return bool(self.found.looks)

    def _find_mates(self) -> None:
        """Within a leaf no flows collide, so one rail by itself tells if two islands share one."""
        groups = [island for island in self._apart if len(island.nodes) > 1][:_MANY]
        singles = [island for island in self._apart if len(island.nodes) == 1]
        pairs = [*combinations(groups, 2), *((one, own) for one in singles for own in groups)]
        if len(singles) <= _MANY:
            pairs += combinations(singles, 2)
        else:
            pairs += (*pairwise(singles), *zip(singles, singles[2:], strict=False))
        leaves = self._ground.leaves
        for one, other in pairs:
            is_known = all(node in leaves for node in (*one.nodes, *other.nodes))
            for near, far in () if is_known else ((one, other), (other, one)):
                if (near, far) not in self._met:
                    self._look(near, "send", far, 0, 0)

    def _to_main(self, island: _Island, way: Way) -> list[Edge]:
        """Those of its bad edges that the far end does not explain."""
        ends = ((edge, _far_end(edge, way)) for edge in island.bad[way])
        return [
            edge
            for edge, far in ends
            if self._island_of[far[0]] is self._main and far in self._ground.clear
        ]

    def _proof(self, island: _Island, way: Way) -> list[Edge]:
        """Asks for what is lacking, and is then empty."""
        bad = self._to_main(island, way)
        if not self._rules.can_retest:
            return bad if are_spread(edge.ends for edge in bad) else []
        sure = [edge for edge in bad if edge.alone or edge.value == 0]
        tries = sum(edge.retests for edge in bad)
        if len(island.nodes) == 1:
            if tries < _CALM_TRIES and not sure and not self._is_stuck(island):
                self._look(island, way, self._main, tries, tries)
        elif not tries and not sure and len(self._apart) > _MANY:
            self._look(island, way, self._main, 0, 0)
        elif are_spread(edge.ends for edge in sure):
            return sure
        else:
            self._confirm(island, way, {node for edge in sure for node in edge.ends})
        return []

    def _confirm(self, island: _Island, way: Way, used: set[str]) -> None:
        """With nodes that no such retest has had, as far as there are any."""
        own = [*self._best_nodes(island, way), *island.nodes]
        peers = self._best_nodes(self._main, opposite(way))
        for _ in range(1 if used else _CONFIRMING):
            node, peer = (min(nodes, key=used.__contains__) for nodes in (own, peers))
            used |= {node, peer}
            self._ask(ends_at((node, way), peer), ALONE)

    def _cut(self, island: _Island) -> Cut | None:
        proofs = {way: proof for way in island.bad if (proof := self._proof(island, way))}
        if not proofs:
            return None
        nodes = frozenset(island.nodes)
        is_fast_within = any(nodes.issuperset(edge.ends) for edge in self._ground.good)
        is_tested_within = any(nodes.issuperset(edge.ends) for edge in self._ground.bad)
        proof = [edge for own in proofs.values() for edge in own]
        ways = [way for way in WAYS if way in proofs]
        return Cut(nodes, ways, proof, is_tested_within and not is_fast_within)

    def _are_a_leaf(self, nodes: Sequence[str], levels: Mapping[str, float]) -> bool:
        """A node that is slower still may be on that leaf too."""
        if len(nodes) < _IN_A_ROW:
            return False
        at_most = sum(level <= max(map(levels.__getitem__, nodes)) for level in levels.values())
        places = sorted(self._ground.place[node] for node in nodes)
        in_a_row = places[-1] - places[0] == len(places) - 1
        known = {self._ground.leaves[node] for node in nodes if node in self._ground.leaves}
        return len(known) < 2 and (in_a_row or at_most >= _SCATTERED)

    def _stuck_nodes(self) -> dict[frozenset[Way], dict[str, float]]:
        """What each has reached at best, by the ways in which it is slow."""
        ground = self._ground
        by_ways: dict[frozenset[Way], dict[str, float]] = defaultdict(dict)
        for island in filter(self._is_stuck, self._apart):
            [node] = island.nodes
            ways = frozenset(way for way in island.bad if (node, way) in ground.unclear)
            by_ways[ways][node] = max(ground.best[node, way] for way in ways)
        return by_ways

    def _group_stuck_nodes(self, cuts: list[Cut]) -> None:
        """Those of unknown leaves that are as slow as a slow leaf, or as each other."""
        leaves = self._ground.leaves
        for ways, levels in self._stuck_nodes().items():
            for cut in (cut for cut in cuts if cut.is_slow_within and ways == set(cut.ways)):
                low, high = cut.bounds
                cut.nodes |= {n for n in levels if n not in leaves and low <= levels[n] <= high}
                levels = {node: level for node, level in levels.items() if node not in cut.nodes}
            while self._are_a_leaf(nodes := _at_one_level(levels), levels):
                lowest = min(levels[node] for node in nodes)  # noise must leave none just below
                nodes += [node for node in levels if ALIKE * lowest <= levels[node] < lowest]
                singles = [self._island_of[node].bad for node in nodes]
                bad = {way: [edge for own in singles for edge in own[way]] for way in ways}
                if found := self._cut(_Island(nodes, bad)):
                    cuts.append(replace(found, is_slow_within=True, is_guess=True))
                levels = {node: level for node, level in levels.items() if node not in nodes}

    def _cuts(self) -> list[Cut]:
        by_size = sorted(self._apart, key=lambda island: -len(island.nodes))
        examined = by_size if self._has_majority else by_size[:_MANY]
        cuts = list(filter(None, map(self._cut, examined)))
        self._group_stuck_nodes(cuts)
        leaves = {self._ground.leaves.get(node) for node in self._main.nodes}
        uplinks = [cut for cut in cuts if not cut.is_slow_within]
        outweighs = (
            len(self._main.nodes) >= sum(len(cut.nodes) for cut in uplinks) and len(uplinks) > 1
        )
        has_core = len(leaves) > 1 if leaves != {None} else self._has_majority or outweighs
        for cut in uplinks:
            cut.has_core = has_core
        if len(uplinks) >= _MANY:  # too many to sort every node into its island
            rest = {node for own in self._apart for node in own.nodes}
            rest.difference_update(*(cut.nodes for cut in cuts))
            unknown = rest if not has_core else rest.difference(self._ground.leaves)
            cuts += [replace(uplinks[0], nodes=frozenset(unknown), is_mixed=True)] * bool(unknown)
        return cuts

    def run(self) -> Parting:
        found, can_retest = self.found, self._rules.can_retest
        if not (can_retest and not self._has_majority and self._join_up()):
            found.cuts = self._cuts()
            if can_retest and not found.looks:
                self._find_mates()
        if found.looks:
            return Parting([], found.looks, {node for own in self._apart for node in own.nodes})
        # What has neither joined the others nor been proved apart is no mere collision.
        in_cuts = {node for cut in found.cuts for node in cut.nodes}
        left = [island.nodes for island in self._apart if in_cuts.isdisjoint(island.nodes)]
        if can_retest and any(len(nodes) > 1 for nodes in left):
            found.open = {node for nodes in left for node in nodes}
        return found


def _at_one_level(levels: Mapping[str, float]) -> list[str]:
    """The most nodes whose figures one bottleneck explains."""

    def near(top: float) -> list[str]:
        return [node for node, level in levels.items() if _ONE_LEVEL * top <= level <= top]

    return max(map(near, sorted(set(levels.values()), reverse=True)), key=len, default=[])


def _first_good_edge(ground: Ground) -> Iterable[Look]:
    """A sample may have crossed a thin uplink with every pair. Of three nodes, two share a leaf."""
    first = ground.nodes[0]
    pairs = [
        *((first, mate) for mate in ground.mates(first)[:1]),
        *combinations(ground.nodes[:3], 2),
    ]
    unmet = (p for p in pairs if p not in ground.edges and p[::-1] not in ground.edges)
    return (ground.look(pair, ALONE) for pair in dict.fromkeys(unmet))


def part(ground: Ground) -> Parting:
    if not are_spread(edge.ends for edge in ground.bad):
        return Parting()
    if ground.good:
        return _Search(ground).run()
    may_be_fast = ground.rules.can_retest and not ground.doubtful and any(ground.best.values())
    looks = list(_first_good_edge(ground)) if may_be_fast else []
    return Parting(looks=looks, open=set(ground.nodes if looks else ()))
