"""What each node has reached on each rail, whatever its peers and the other flows did."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..model.history import Digest, RailFigure
from ..model.nvlink import is_over_nvlink
from ..model.results import Results, TestResult
from .edges import WAYS, Way, opposite


@dataclass(slots=True)
class _Best:
    gb_s: float = 0
    line_gb_s: float | None = None
    peers: set[str | None] = field(default_factory=set)

    def take(self, gb_s: float, line_gb_s: float | None) -> None:
        """A peer with a slower port lowers the line rate too, so the share decides first."""
        if (_share(gb_s, line_gb_s), gb_s) > (_share(self.gb_s, self.line_gb_s), self.gb_s):
            self.gb_s, self.line_gb_s = gb_s, line_gb_s


def _share(gb_s: float, line_gb_s: float | None) -> float:
    return gb_s / line_gb_s if line_gb_s else 0


def _rail_of(test: TestResult) -> str:
    if test.is_storage:
        return "storage"
    if is_over_nvlink(test.case):
        return "nvlink"
    if test.rail is not None:
        return str(test.rail)
    is_local = test.initiator == test.target or (test.route and test.route.kind == "local")
    return "local" if is_local else "default"


class _Blame:
    """What the verdict has laid on single nodes, and on what lies between them."""

    def __init__(self, results: Results) -> None:
        self._named: set[tuple[bool, str | None, int | None, Way]] = {
            (finding.kind in ("node", "rail"), node, rail, way)
            for finding in results.findings
            if finding.kind in ("node", "rail", "switch", "link")
            for node in finding.nodes
            for rail in finding.rails or (None,)
            for way in WAYS
            if finding.kind in ("switch", "link") or finding.side in (None, "both", way)
        }

    def _has(self, is_own: bool, node: str | None, rail: int | None, way: Way) -> bool:
        return (is_own, node, None, way) in self._named or (is_own, node, rail, way) in self._named

    def is_on(self, node: str | None, test: TestResult, way: Way) -> bool:
        return self._has(True, node, test.rail, way)

    def is_elsewhere(self, peer: str | None, test: TestResult, way: Way) -> bool:
        """Whether a slow test is explained without the node that faces `peer`."""
        on_the_way = any(self._has(False, node, test.rail, way) for node in test.nodes)
        return self.is_on(peer, test, opposite(way)) or (on_the_way and test.status == "slow")


def figures(results: Results) -> Iterator[RailFigure]:
    """A NIC is as good as its best test. One that is blamed, and only failed, has reached 0."""
    blame = _Blame(results)
    found: dict[tuple[str, str, Way, str], _Best] = defaultdict(_Best)
    for test in (*results.tests, *results.retests):
        # The figure of a failed test may be of another path.
        speed = test.speed if test.passed or test.status == "slow" else None
        rail, ends = _rail_of(test), test.flow
        for node, peer, way in zip(ends, reversed(ends), WAYS, strict=True):
            if blame.is_on(node, test, way):
                counts = bool(speed) or test.status in ("failed", "timeout")
            else:
                counts = bool(speed and not speed.has_collided)
                counts = counts and not blame.is_elsewhere(peer, test, way)
            if node and counts:
                best = found[node, rail, way, test.case]
                best.peers.add(peer)
                if speed:
                    best.take(speed.held_against("expected"), speed.expected_gb_s)
    for (node, rail, way, case), best in found.items():
        only_peer = best.peers.pop() if len(best.peers) == 1 else None
        yield RailFigure(node, rail, way, case, best.gb_s, best.line_gb_s, only_peer)


def digest(results: Results) -> Digest:
    names: dict[int, Counter[str]] = defaultdict(Counter)
    for test in results.tests:
        if test.rail is not None and "initiator" in test.devices:
            names[test.rail][test.devices["initiator"]] += 1
    return Digest(
        results.status,
        results.engine,
        results.cases,
        sorted({test.speed.block_size for test in results.tests if test.speed}),
        {str(rail): max(sorted(own), key=own.__getitem__) for rail, own in sorted(names.items())},
        results.nodes,
        list(figures(results)),
    )
