"""Sort tests and retests into edges, explain them, and settle each test's status."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...module_utils.contract.schedule import Retest
from ..model.results import Results, TestResult
from ..results import diagnosis
from ..settings.criteria import Criteria
from . import counters, speed, waves
from .attribution import Explanation, explain
from .collisions import Crowding
from .edges import Edge, Ends, Layer, Rules
from .fabric import Cause, Fabric
from .hosts import Figure
from .survey import Ground
from .waves import Wish

CUT_SHORT = "the run ended during this test"
_MAX_VOID_RETESTS = 2
_MAX_FAST_RETESTS = 3
_STRAY_SHARE = 0.1  # of all tests; if more are too fast, that is no chance


@dataclass(frozen=True)
class Site:
    """What the plan knows of the nodes."""

    able: Callable[[Layer], Sequence[str]] = lambda _: ()  # to run a retest, by their switches
    together: Callable[[Layer], Sequence[int]] = lambda _: ()  # the rails that run with this one
    has_surveys: bool = True  # or else its retests were all of nodes and links
    clique: Callable[[TestResult], str | None] = lambda _: None  # if it stays within one


def ends_of(test: TestResult) -> Ends | None:
    if test.is_storage:
        return (test.initiator, test.initiator) if test.initiator else None
    sender, receiver = test.flow
    return (sender, receiver) if sender and receiver else None


def share_of(test: TestResult) -> float | None:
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
        results: Results,
        criteria: Criteria,
        can_retest: bool,
        left_out: Collection[str],
        site: Site,
    ) -> None:
        """`left_out` nodes have a finding already."""
        tests, retests = results.tests, results.retests
        self._site = site
        self._together: list[Figure] = []
        self._in_round = Counter(test.round for test in retests if test.round)
        self._flapped = set(map(id, counters.tests_with_faults(results)))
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
        of_fabric = replace(rules, can_retest=can_retest and site.has_surveys)
        grounds = {
            layer: Ground(
                layer,
                edges,
                site.able(layer),
                partial(results.switch_of, rail=layer.rail),
                of_fabric,
            )
            for layer, edges in self._edges.items()
            if layer.clique is None and all(a != b for a, b in edges)
        }
        together = [figure for figure in self._together if figure.layer in grounds]
        self.fabric = Fabric(grounds, together, criteria.retests * of_fabric.can_retest)
        holds = self.fabric.leaves_hold
        self.crowding = Crowding(
            self.fabric.is_crowded, lambda test: holds and results.stays_on_leaf(test)
        )
        self.explanations = {layer: self._explain(layer, rules) for layer in self._edges}

    def _layer(self, test: TestResult) -> Layer:
        return Layer(test.case, test.rail, self._site.clique(test))

    def cause(self, layer: Layer, ends: Ends) -> Cause | None:
        return self.fabric.causes.get(layer, {}).get(ends)

    def _explain(self, layer: Layer, rules: Rules) -> Explanation:
        causes = self.fabric.causes.get(layer, {})

        def is_fit(ends: Ends) -> bool:
            return ends not in causes and not self.fabric.lies_across_a_cut(layer, ends)

        edges = self._edges[layer]
        left = {ends: edge for ends, edge in edges.items() if ends not in causes}
        found = explain(left, self._site.able(layer), rules, is_fit)
        waiting = (edges[ends] for ends, cause in causes.items() if cause == "open")
        found.unexplained += (edge for edge in waiting if edge.value < self._slow)
        return found

    def _fail_too_fast(self) -> None:
        while self._too_fast:
            test = self._too_fast.pop()
            speed.fail_as_too_fast(test)
            diagnosis.read_reasons(test)

    def _fast_edges(self) -> Iterator[tuple[TestResult, Layer, Ends]]:
        """A wrong path is taken every time, so one retest under the ceiling clears a test."""
        retests = set(map(id, self._retests))
        for test in self._too_fast:
            layer, ends = self._layer(test), ends_of(test) or ("", "")
            alone = (t for t in self.tests.get(layer, {}).get(ends, ()) if id(t) in retests)
            if not any(t.passed and not speed.is_too_fast(t, self._criteria) for t in alone):
                yield test, layer, ends

    def _was_alone(self, retest: TestResult) -> bool:
        return not retest.round or self._in_round[retest.round] == 1

    def _add(self, test: TestResult, is_retest: bool) -> bool:
        layer, ends, share = self._layer(test), ends_of(test), share_of(test)
        if ends is None or not self._left_out.isdisjoint(ends):
            return False
        if share is None or (id(test) in self._flapped and share < self._slow):
            self._void[layer, ends] += is_retest
            return False
        if test.rails_at_once > 1:
            group = tuple(self._site.together(layer))
            self._together.append(Figure(layer, group, ends, share, test.round))
            if is_retest and share:
                return False
        edge = self._edges[layer].get(ends) or self._edges[layer].setdefault(ends, Edge(ends))
        if is_retest:
            (edge.alone if self._was_alone(test) else edge.calm).append(share)
        else:
            edge.first = share if edge.first is None else min(edge.first, share)
            edge.had_other_rails = test.rails_at_once > 1
        edge.is_mistake |= bool(share == 0 and diagnosis.mistake(test))
        self.tests[layer].setdefault(ends, []).append(test)
        if share == 0 or (share < self._slow and not self._can_retest):
            self._bad_tests.update({frozenset(own) for own in (ends, ends[:1], ends[1:], ())})
        return True

    def wishes(self) -> Iterator[Wish]:
        """The retests that are lacking. Each case and rail gets its turn."""
        fast: dict[Layer, list[Ends]] = defaultdict(list)
        for _, layer, ends in self._fast_edges():
            edge = self._edges[layer].get(ends)
            fast[layer] += [ends] if edge and len(edge.alone) < _MAX_FAST_RETESTS else []
        for layer, found in self.explanations.items():
            for turn, ends in enumerate(dict.fromkeys([*found.wanted, *fast[layer]])):
                edge = self._edges[layer].get(ends)
                is_doubt = bool(edge and not edge.alone and edge.value >= self._slow)
                yield Wish(turn, layer, ends, is_doubt and ends not in fast[layer])
        for turn, (layer, ends) in enumerate(self.fabric.wanted):
            yield Wish(turn, layer, ends, is_doubt=False)

    def next_wave(self, available: Collection[str]) -> list[Retest]:
        def can_run(layer: Layer, ends: Ends) -> bool:
            is_there = all(node in available for node in ends)
            return is_there and self._void[layer, ends] < _MAX_VOID_RETESTS

        wishes = [wish for wish in self.wishes() if can_run(wish.layer, wish.ends)]
        looks = [
            look
            for look in dict.fromkeys(self.fabric.looks)
            if all(can_run(Layer(look.case, rail), look.ends) for rail in look.rails)
        ]
        likes = {layer.case: next(iter(own.values()))[0] for layer, own in self.tests.items()}
        return waves.compose(wishes, looks, likes, self._retests, self._criteria, len(available))

    def _settle(self, test: TestResult, edge: Edge | None, cause: Cause | None = None) -> None:
        figure = test.speed
        if not test.passed or figure is None or figure.share is None:
            return
        is_short = figure.share < self._criteria.pass_percent / 100
        share, reason = figure.share, speed.shortfall(figure) if is_short else ""
        if edge and edge.alone and edge.value and figure.share:
            share = edge.value
            figure.retest_gb_s = share * figure.gb_s / figure.share
            reason += f"; retested with nothing else running, {speed.percent(share)}"
        elif edge and edge.value >= self._slow > share:
            share = edge.value
            figure.retest_gb_s = share * figure.gb_s / figure.share
            reason += f"; retested beside few others, {speed.percent(share)}"
        elif share < self._slow and (cause == "collision" or not self._was_alone(test)):
            figure.has_collided, share = True, self._slow
            reason += "; other flows ran beside it"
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
                        self._settle(test, self._edges[layer][ends], self.cause(layer, ends))
        for test in (*self._loose, *self._retests):
            self._settle(test, None)

    def unexplained_tests(self) -> Iterator[TestResult]:
        """The first tests that no named cluster, switch, node or link accounts for."""
        retests = set(map(id, self._retests))
        for layer, by_ends in self.tests.items():
            found = self.explanations[layer]
            links = {edge.ends for edge in found.links}
            for ends, tests in by_ends.items() if found.cluster is None else ():
                is_named = ends in links or self.cause(layer, ends) in ("switch", "host")
                if not is_named and found.sides.keys().isdisjoint(self._edges[layer][ends].sides):
                    yield from (test for test in tests if id(test) not in retests)
        yield from (test for test in self._loose if test.passed and ends_of(test) is None)

    def unplaced(self) -> Iterator[TestResult]:
        """After `settle`: slow tests whose nodes are unknown."""
        return (test for test in self._loose if test.status == "slow" and ends_of(test) is None)
