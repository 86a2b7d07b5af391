"""Sort tests and retests into edges, explain them, and settle each test's status."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from ...module_utils.contract.schedule import Retest
from ..model.results import TestResult
from ..results import diagnosis
from ..settings.criteria import Criteria
from . import speed
from .attribution import Edge, Ends, Explanation, Rules, explain

CUT_SHORT = "the run ended during this test"
_MAX_VOID_RETESTS = 2
_MAX_FAST_RETESTS = 3
_STRAY_SHARE = 0.1  # of all tests; if more are too fast, that is no chance


class Layer(NamedTuple):
    case: str
    rail: int | None


def ends_of(test: TestResult) -> Ends | None:
    if test.is_storage:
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
        self._too_fast = [test for test in tests if speed.is_too_fast(test, criteria)]
        if not can_retest or len(self._too_fast) > max(2, _STRAY_SHARE * len(tests)):
            self._fail_too_fast()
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

    def _fail_too_fast(self) -> None:
        while self._too_fast:
            test = self._too_fast.pop()
            speed.fail_as_too_fast(test)
            diagnosis.read_reasons(test)

    def _fast_edges(self) -> Iterator[tuple[TestResult, Layer, Ends]]:
        """A wrong path is taken every time, so one retest under the ceiling clears a test."""
        retests = set(map(id, self._retests))
        for test in self._too_fast:
            layer, ends = Layer(test.case, test.rail), ends_of(test) or ("", "")
            alone = (t for t in self.tests.get(layer, {}).get(ends, ()) if id(t) in retests)
            if not any(t.passed and not speed.is_too_fast(t, self._criteria) for t in alone):
                yield test, layer, ends

    def _add(self, test: TestResult, is_retest: bool) -> bool:
        layer, ends, share = Layer(test.case, test.rail), ends_of(test), _share(test)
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

    def _is_mere_doubt(self, layer: Layer, ends: Ends) -> bool:
        """The run could pass without this retest."""
        edge = self._edges[layer].get(ends)
        return edge is not None and not edge.alone and edge.value >= self._slow

    def next_wave(self, available: Collection[str]) -> list[Retest]:
        """Within the limit on retests, which each case and rail gets a turn at."""
        fast: dict[Layer, list[Ends]] = defaultdict(list)
        for _, layer, ends in self._fast_edges():
            edge = self._edges[layer].get(ends)
            fast[layer] += [ends] if edge and len(edge.alone) < _MAX_FAST_RETESTS else []
        needed: list[tuple[int, Layer, Ends]] = []
        doubted: list[tuple[int, Layer, Ends]] = []
        for layer, found in self.explanations.items():
            for turn, ends in enumerate(dict.fromkeys([*found.wanted, *fast[layer]])):
                is_there = all(node in available for node in ends)
                if is_there and self._void[layer, ends] < _MAX_VOID_RETESTS:
                    is_doubt = ends not in fast[layer] and self._is_mere_doubt(layer, ends)
                    (doubted if is_doubt else needed).append((turn, layer, ends))
        limit, used = self._criteria.retests, len(self._retests)
        room = max(0, limit - used)
        # Half of it, so that a flood of suspects leaves room to follow up on the first.
        size = max(room // 2, min(room, 16))
        chosen = sorted(needed, key=lambda entry: entry[0])[:size]
        # Doubts leave the last quarter to the tests that decide the verdict.
        spare = min(size, limit - limit // 4 - used) - len(chosen)
        chosen += sorted(doubted, key=lambda entry: entry[0])[: max(0, spare)]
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
        """Turn passes into `warn`, `slow` and `failed`."""
        uncleared = {id(test): test for test, _, _ in self._fast_edges()}
        for test in self._too_fast:
            if id(test) not in uncleared:
                test.doubt("faster than the expected rate allows, but not when retested")
        self._too_fast = list(uncleared.values())
        self._fail_too_fast()
        retests = set(map(id, self._retests))
        for layer, by_ends in self.tests.items():
            for ends, tests in by_ends.items():
                for test in tests:
                    if id(test) not in retests:
                        self._settle(test, self._edges[layer][ends])
        for test in (*self._loose, *self._retests):
            self._settle(test, None)

    def unexplained_tests(self) -> Iterator[TestResult]:
        """The first tests that no named cluster, node or link accounts for."""
        retests = set(map(id, self._retests))
        for layer, by_ends in self.tests.items():
            found = self.explanations[layer]
            links = {edge.ends for edge in found.links}
            for ends, tests in by_ends.items() if found.cluster is None else ():
                if ends not in links and found.sides.keys().isdisjoint(
                    self._edges[layer][ends].sides
                ):
                    yield from (test for test in tests if id(test) not in retests)
        yield from (test for test in self._loose if test.passed and ends_of(test) is None)

    def unplaced(self) -> Iterator[TestResult]:
        """After `settle`: slow tests whose nodes are unknown."""
        return (test for test in self._loose if test.status == "slow" and ends_of(test) is None)
