"""Sort tests and retests into edges, explain them, and settle each test's status."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from ...module_utils.schedule import Retest
from ...module_utils.workload import STORAGE_BACKENDS
from ..plan.criteria import Criteria
from ..results.model import TestResult
from . import diagnosis, speed
from .attribution import Edge, Ends, Explanation, Rules, explain

CUT_SHORT = "the run ended during this test"
_MAX_VOID_RETESTS = 2


class Layer(NamedTuple):
    case: str
    rail: int | None


def _ends(test: TestResult) -> Ends | None:
    if test.backend in STORAGE_BACKENDS:
        return (test.initiator, test.initiator) if test.initiator else None
    sender, receiver = test.flow
    return (sender, receiver) if sender and receiver else None


def _share(test: TestResult) -> float | None:
    """None if the test says nothing about its nodes."""
    if test.passed:
        share = test.speed.share if test.speed else None
        return 1 if share is None else max(share, 1e-9)
    has_run = test.status != "skipped" and test.ranks and CUT_SHORT not in test.reasons
    return 0 if has_run and not diagnosis.says_nothing_of_nodes(test) else None


class Inquiry:
    """Expects figures that `speed.compare` has judged, and statuses that it has not yet changed."""

    def __init__(
        self,
        tests: Sequence[TestResult],
        retests: Sequence[TestResult],
        criteria: Criteria,
        can_retest: bool,
        left_out: Collection[str] = (),
        able: Callable[[Layer], Sequence[str]] = lambda _: (),
    ) -> None:
        """`left_out` nodes have a finding already. `able` names those that can run a retest."""
        self._criteria = criteria
        self._can_retest = can_retest
        self.tests: dict[Layer, dict[Ends, list[TestResult]]] = defaultdict(dict)
        self._edges: dict[Layer, dict[Ends, Edge]] = defaultdict(dict)
        self._void: Counter[tuple[Layer, Ends]] = Counter()
        self._bad_tests: Counter[frozenset[str]] = Counter()
        self._slow = criteria.slow_percent / 100
        self._left_out = set(left_out)
        self._loose = [test for test in tests if not self._add(test, is_retest=False)]
        self._retests = retests
        for test in retests:
            self._add(test, is_retest=True)
        rules = Rules(
            self._slow,
            criteria.pass_percent / 100,
            can_retest,
            criteria.judge_fleet,
            lambda *nodes: self._bad_tests[frozenset(nodes)],
        )
        self.explanations: dict[Layer, Explanation] = {
            layer: explain(edges, able(layer), rules) for layer, edges in self._edges.items()
        }

    def _add(self, test: TestResult, is_retest: bool) -> bool:
        layer, ends, share = Layer(test.case, test.rail), _ends(test), _share(test)
        if ends is None or not self._left_out.isdisjoint(ends):
            return False
        if share is None:
            self._void[layer, ends] += is_retest
            return False
        edge = self._edges[layer].get(ends) or self._edges[layer].setdefault(ends, Edge(ends))
        if is_retest:
            edge.alone.append(share)
        else:
            edge.first = share if edge.first is None else min(edge.first, share)
        self.tests[layer].setdefault(ends, []).append(test)
        if share == 0 or (share < self._slow and not self._can_retest):
            self._bad_tests.update({frozenset(own) for own in (ends, ends[:1], ends[1:], ())})
        return True

    def next_wave(self, available: Collection[str]) -> list[Retest]:
        """Within the limit on retests, which each case and rail gets a turn at."""
        wanted: list[tuple[int, Layer, Ends]] = []
        for layer, found in self.explanations.items():
            possible = (
                ends
                for ends in dict.fromkeys(found.wanted)
                if all(node in available for node in ends)
                and self._void[layer, ends] < _MAX_VOID_RETESTS
            )
            wanted += [(turn, layer, ends) for turn, ends in enumerate(possible)]
        room = max(0, self._criteria.retests - len(self._retests))
        # Half of it, so that a flood of suspects leaves room to follow up on the first.
        chosen = sorted(wanted, key=lambda entry: entry[0])[: max(room // 2, min(room, 16))]
        order = {layer: place for place, layer in enumerate(self.explanations)}
        chosen.sort(key=lambda entry: order[entry[1]])
        first = len(self._retests) + 1
        return [self._retest(first + n, *entry[1:]) for n, entry in enumerate(chosen)]

    def _retest(self, number: int, layer: Layer, ends: Ends) -> Retest:
        like = next(iter(self.tests[layer].values()))[0]
        initiator, target = ends[::-1] if like.op_type == "READ" else ends
        peer = target if like.target else None
        return Retest(
            number=number, case=layer.case, initiator=initiator, target=peer, rail=layer.rail
        )

    def _settle(self, test: TestResult, edge: Edge | None) -> None:
        figure = test.speed
        if not test.passed or figure is None or figure.share is None:
            return
        is_short = figure.share < self._criteria.pass_percent / 100
        share, reason = figure.share, speed.shortfall(figure) if is_short else ""
        if edge and edge.alone and edge.value and figure.share:
            share = edge.value
            figure.retest_gb_s = share * figure.gb_s / figure.share
            reason += f"; retested with nothing else running, {speed.percent(share)}"
        elif edge and share < self._slow and self._can_retest:
            reason += "; not retested itself"
        if is_short:
            test.status = "slow" if share < self._slow else "warn"
            test.reasons.insert(0, reason)

    def settle(self) -> None:
        """Turn passes into `warn` and `slow`."""
        retests = set(map(id, self._retests))
        for layer, by_ends in self.tests.items():
            for ends, tests in by_ends.items():
                for test in tests:
                    if id(test) not in retests:
                        self._settle(test, self._edges[layer][ends])
        for test in (*self._loose, *self._retests):
            self._settle(test, None)

    def unplaced(self) -> Iterator[TestResult]:
        """After `settle`: slow tests whose nodes are unknown."""
        return (test for test in self._loose if test.status == "slow" and _ends(test) is None)
