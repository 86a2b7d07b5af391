"""What shows only in many tests together: slowness that comes and goes, and a small, broad drop.

Neither drains a node, since a switch or the upgrade itself would look the same.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median, pstdev
from typing import Literal, NamedTuple

from ..model.results import Comparison, Finding, FindingKind, Results, TestResult
from ..model.text import listed
from ..settings.criteria import Criteria
from .baseline import drop_of
from .collisions import Crowding
from .recheck import RECHECK
from .speed import percent

_DEVIATIONS = 4  # below the other figures, at which two slow ones are no chance
_FEW_NODES, _NODES_FOR_ONE, _MOST = 3, 8, 0.8


class Part(NamedTuple):
    """Of the cluster, and the tests that use it. What is left empty is any."""

    nodes: tuple[str, ...] = ()  # one, or the two of a link
    side: Literal["send", "receive"] | None = None  # of its first node
    rail: int | None = None
    case: str | None = None

    def __str__(self) -> str:
        name = f"node {self.nodes[0]}" if self.nodes else "the cluster"
        if len(self.nodes) == 2:
            name = ("the link from {} to {}" if self.side else "the link of {} and {}").format(
                *self.nodes
            )
        elif self.side:
            name += " as sender" if self.side == "send" else " as receiver"
        name = name if self.rail is None else f"rail {self.rail} of {name}"
        return f"{name} in {self.case}" if self.case else name

    def finding(self, kind: FindingKind, message: str, step: str) -> Finding:
        side = self.side if len(self.nodes) == 1 else None
        rails = [] if self.rail is None else [self.rail]
        return Finding(kind, list(self.nodes), message, step, side, rails)


def _on_rail(parts: list[Part], test: TestResult) -> list[Part]:
    return parts if test.rail is None else [*parts, *(p._replace(rail=test.rail) for p in parts)]


def _culprits(
    tests: Sequence[TestResult],
    parts_of: Callable[[TestResult], list[Part]],
    is_bad: Callable[[TestResult], bool],
    is_telling: Callable[[Part, list[TestResult]], bool],
) -> Iterator[tuple[Part, list[TestResult]]]:
    """The part that fits the bad tests best comes first, and takes its tests from the others."""
    members: dict[Part, list[TestResult]] = {
        part: [] for test in filter(is_bad, tests) for part in parts_of(test)
    }
    for test in tests if members else ():
        for part in parts_of(test):
            if part in members:
                members[part].append(test)
    taken: set[int] = set()
    for part in sorted(members, key=lambda p: sum(-1 if is_bad(t) else 1 for t in members[p])):
        own = [test for test in members[part] if id(test) not in taken]
        if own and is_telling(part, members[part]) and is_telling(part, own):
            taken.update(map(id, own))
            yield part, own


def _share(test: TestResult) -> float:
    assert test.speed and test.speed.share is not None
    return test.speed.share


def _paths(test: TestResult) -> list[Part]:
    """Of parts that fit equally well, the first is named: a link blames less than a node."""
    sender, receiver = test.flow
    if not (sender and receiver) or sender == receiver:
        return [Part((node,)) for node in test.nodes[:1]]
    links = [Part(tuple(sorted((sender, receiver)))), Part((sender, receiver), "send")]
    nodes = [Part(), Part((sender,)), Part((receiver,))]
    return _on_rail([*links, *nodes, Part((sender,), "send"), Part((receiver,), "receive")], test)


def _wavering(tests: Sequence[TestResult], limit: float) -> Iterator[tuple[Part, int, Finding]]:
    """Each with the number of its slow tests."""

    def is_slow(test: TestResult) -> bool:
        return _share(test) < limit

    if not any(test.passed and is_slow(test) for test in tests):
        return
    others = [_share(test) for test in tests if not is_slow(test)]
    # Among thousands of links, noise alone makes both figures of some link a little slow.
    by_chance = median(others) - _DEVIATIONS * pstdev(others) if others else limit

    def is_telling(_: Part, own: list[TestResult]) -> bool:
        slow = list(filter(is_slow, own))
        is_repeated = len(slow) > 2 or (len(slow) == 2 and fmean(map(_share, slow)) < by_chance)
        return is_repeated and 2 * len(slow) > len(own) and any(test.passed for test in slow)

    for part, own in _culprits(tests, _paths, is_slow, is_telling):
        shares = [_share(test) for test in own if is_slow(test)]
        always = "always " * any(test.failed for test in own)
        message = (
            f"{part} was slow in {len(shares)} of its {len(own)} first tests, typically at "
            f"{percent(median(shares))}, though not {always}when retested with nothing else running"
        )
        step = f"look for a flapping link, other traffic or a congested uplink; then {RECHECK}"
        yield part, len(shares), part.finding("intermittent", message, step)


def intermittent(
    first_tests: Sequence[TestResult], results: Results, criteria: Criteria, crowding: Crowding
) -> list[Finding]:
    """Parts that were slow in most of their first tests, though retests have cleared them."""
    tests = [test for test in first_tests if test.speed and test.speed.share is not None]
    limit, floor = criteria.slow_percent / 100, criteria.load_floor
    # A load pattern is the better judge of how much colliding flows may cost.
    is_too_crowded = "bisection" not in results.load and tests and fmean(map(_share, tests)) < floor
    if not crowding.is_crowded or is_too_crowded:
        return [finding for *_, finding in _wavering(tests, limit)]
    # A collision slows two flows, so it cannot explain a few nodes that have most slow tests.
    few = min(_FEW_NODES, max(1, len(results.nodes) // _NODES_FOR_ONE))
    slow = [test for test in tests if _share(test) < limit]
    busiest = Counter(node for test in slow for node in test.nodes).most_common(few)
    if sum(count for _, count in busiest) >= _MOST * len(slow):
        found = [entry for entry in _wavering(tests, limit) if len(entry[0].nodes) == 1]
        if len(found) <= few and sum(count for _, count, _ in found) >= _MOST * len(slow):
            return [finding for *_, finding in found]
    return [
        finding for *_, finding in _wavering(list(filter(crowding.stays_on_leaf, tests)), limit)
    ]


def _holders(test: TestResult) -> list[Part]:
    nodes = [Part((node,)) for node in dict.fromkeys(test.nodes)]
    return [*_on_rail([Part(), *nodes], test), Part(case=test.case)]


def drops(
    first_tests: Sequence[TestResult], comparison: Comparison, criteria: Criteria
) -> Iterator[Finding]:
    """The cluster, nodes and rails whose median has dropped against the baseline."""
    tests = [test for test in first_tests if drop_of(test) is not None]

    def typical(own: Sequence[TestResult]) -> float:
        return median(drop_of(test) or 0 for test in own)

    def has_dropped(test: TestResult) -> bool:
        return typical([test]) >= criteria.drop_percent

    def is_telling(part: Part, own: list[TestResult]) -> bool:
        is_enough = len(own) > 1 or (not part.nodes and len(tests) <= len({t.case for t in tests}))
        return is_enough and typical(own) >= criteria.drop_percent

    changes: dict[str | None, list[str]] = defaultdict(list)
    for change in comparison.changes:
        text = f"{change.what} {change.before} to {change.after}"
        changes[None].append(f"{text} on {listed(change.nodes, 3)}")
        for node in change.nodes:
            changes[node].append(text)
    for part, own in _culprits(tests, _holders, has_dropped, is_telling):
        changed = listed(changes[next(iter(part.nodes), None)], 4) or "nothing that is recorded"
        message = (
            f"the median of {part} dropped by {typical(own):.3g}% since {comparison.baseline}, "
            f"in {len(own)} test(s); changed: {changed}"
        )
        step = "undo what has changed and run again, or take this run as the new baseline"
        finding = part.finding("node" if part.nodes else "cluster", message, step)
        yield finding if part.rail is None else replace(finding, kind="rail")
