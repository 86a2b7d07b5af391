"""The table of nodes by rails: what each NIC has reached, and what the findings say of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from ..model.results import Finding, Results, SwitchLoad, TestResult
from ..verdict.speed import percent
from . import load, rails, seating, wording
from .grades import Grades


class State(NamedTuple):
    name: str
    mark: str
    style: str


FAULTY = State("faulty", "\u25bc", "slow")
UNCLEAR = State("unclear", "?", "warn")
WEAK = State("weak", "!", "warn")
BEHIND = State("bad switch", "\u25c7", "shared")
SHARED = State("shared fault", "\u25cb", "shared")
UNMEASURED = State("not measured", "", "")
ONE_WAY = State("one way only", "", "")
UNJUDGED = State("not judged", "", "")
GOOD = State("ok", "", "pass")
ABSENT = State("not tested", "", "")
_WORST_FIRST = (FAULTY, UNCLEAR, BEHIND, SHARED, WEAK, UNMEASURED, ONE_WAY, UNJUDGED, GOOD, ABSENT)
_Place = tuple[str, int | None]  # a node and its rail


class Figure(NamedTuple):
    share: float | None
    gb_s: float

    @property
    def rank(self) -> tuple[float, float]:
        return self.share or 0, self.gb_s

    def __str__(self) -> str:
        return f"{self.gb_s:.3g}" if self.share is None else percent(self.share)


@dataclass
class Nic:
    best: dict[str, Figure] = field(default_factory=dict)  # by side
    loaded: Figure | None = None
    device: str | None = None
    state: State = ABSENT
    side: str = "both"  # of which its state speaks


def _crosses_nics(test: TestResult) -> bool:
    sender, receiver = test.flow
    is_network = not test.route or test.route.kind in ("rdma", "tcp")
    return bool(sender and receiver) and sender != receiver and is_network and not test.is_storage


def _figure(test: TestResult) -> Figure | None:
    """That of a failed test may be of another path."""
    gb_s = wording.gb_s(test) if test.passed or test.status == "slow" else None
    return None if gb_s is None else Figure(test.speed.share if test.speed else None, gb_s)


def _sides(test: TestResult) -> Iterator[tuple[_Place, str]]:
    for node, side in zip(test.flow, ("send", "receive"), strict=True):
        yield (str(node), test.rail), side


def _loaded(results: Results, pattern: str) -> dict[_Place, Figure]:
    """A NIC's total in a round, as a mean over the rounds, and of its slower side."""
    sides: dict[tuple[_Place, str], list[tuple[int | None, Figure]]] = defaultdict(list)
    for flow in results.load[pattern].flows:
        figure = Figure(0, 0) if flow.status == "timeout" else _figure(flow)
        for place, side in _sides(flow):
            # The senders of an incast are held back by design.
            if figure and (side == "receive" or pattern != "incast"):
                sides[place, side].append((flow.round, figure))
    means: dict[_Place, list[Figure]] = defaultdict(list)
    for (place, _), own in sides.items():
        count, shares = len({number for number, _ in own}), [figure.share for _, figure in own]
        share = None if None in shares else sum(filter(None, shares)) / count
        means[place].append(Figure(share, sum(figure.gb_s for _, figure in own) / count))
    return {place: min(own, key=lambda figure: figure.rank) for place, own in means.items()}


def _state_of(finding: Finding) -> State:
    if finding.kind == "switch":
        return BEHIND
    if finding.kind in ("link", "cluster") or not finding.nodes:
        return SHARED
    return FAULTY if finding.kind in ("node", "rail") else UNCLEAR


class SignOff:
    def __init__(self, results: Results, grades: Grades) -> None:
        self._results = results
        self.nics: dict[_Place, Nic] = defaultdict(Nic)
        self._tests: dict[int | None, list[TestResult]] = defaultdict(list)  # by rail
        self._measure((*results.tests, *results.retests))
        # Beside rails, a test without one is of no single NIC.
        tested = {rail for _, rail in self.nics}
        self.rails = sorted(tested - {None} or tested, key=lambda rail: rail or 0)
        # A column of hand-overs stands for their group of rails.
        self._spans = {rail: rails.used(self._tests[rail]) for rail in self.rails}
        self.headings = [rails.name(self._tests[rail]) or "NICs in use" for rail in self.rails]
        self.pattern = load.headline(results)
        for place, figure in _loaded(results, self.pattern).items() if self.pattern else ():
            self.nics[place].loaded = figure
        named = (node for finding in results.findings for node in finding.nodes)
        nodes = {*results.nodes, *named, *(node for node, _ in self.nics)}
        self.groups = seating.groups(results, seating.in_order(results, nodes), self.rails)
        for nic in self.nics.values():
            nic.state = self._by_figures(nic, grades) if nic.best else nic.state
        for finding in results.findings:
            for place in self._concerned(finding, nodes):
                self._mark(self.nics[place], finding)

    def _measure(self, tests: Iterable[TestResult]) -> None:
        for test in tests:
            if test.status == "skipped" or not _crosses_nics(test):
                continue
            figure = _figure(test)
            self._tests[test.rail].append(test)
            for place, side in _sides(test):
                nic = self.nics[place]
                nic.state = UNMEASURED
                if figure and (side not in nic.best or figure.rank > nic.best[side].rank):
                    nic.best[side] = figure
                    role = "initiator" if place[0] == test.initiator else "target"
                    nic.device = test.devices.get(role)

    def _by_figures(self, nic: Nic, grades: Grades) -> State:
        shares = [figure.share for figure in nic.best.values()]
        if any(share is not None and share < grades.passing for share in shares):
            return WEAK
        if len(shares) < 2:
            return ONE_WAY
        return UNJUDGED if None in shares or not self._results.speed_is_judged else GOOD

    def _concerned(self, finding: Finding, everyone: Iterable[str]) -> Iterator[_Place]:
        if finding.kind == "diagnosis":
            return
        named = set(finding.rails)
        own = [r for r in self.rails if r is None or not named or named & {*self._spans[r]}]
        if finding.kind in ("rail", "cluster") and not finding.nodes:
            yield from (p for node in everyone for r in own if (p := (node, r)) in self.nics)
        for node in finding.nodes:
            on_it = [r for r in own if not self._leaves(node, r).isdisjoint(finding.switches)]
            yield from ((node, rail) for rail in on_it or own)

    def _leaves(self, node: str, column: int | None) -> set[str | None]:
        return {self._results.switch_of(node, rail) for rail in self._spans[column] or [0]}

    @staticmethod
    def _mark(nic: Nic, finding: Finding) -> None:
        state, side = _state_of(finding), finding.side or "both"
        if state == nic.state and side != nic.side:
            nic.side = "both"
        elif _WORST_FIRST.index(state) < _WORST_FIRST.index(nic.state):
            nic.state, nic.side = state, side

    def of_node(self, node: str) -> State:
        if node in self._results.bad_nodes:
            return FAULTY._replace(name="drain")
        return min((self.nics[node, rail].state for rail in self.rails), key=_WORST_FIRST.index)

    def typical_best(self, switch: SwitchLoad | None = None) -> float | None:
        """The median NIC's slower side, of those on this switch or of all."""
        places = [(node, rail) for node in switch.nodes for rail in self.rails] if switch else []
        on_it = [p for p in places if switch and self._results.switch_of(*p) == switch.name]
        nics = [self.nics[place] for place in on_it or places] if switch else self.nics.values()
        shares = ([f.share for f in nic.best.values() if f.share is not None] for nic in nics)
        lowest = [min(own) for own in shares if own]
        return median(lowest) if lowest else None
