"""Which findings a vendor can act on, and the tests that show each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

from ....module_utils.errors import NixlopsError
from ...model.results import Finding, Results, TestResult
from ...model.text import printable
from ...results import diagnosis
from ...store.folder import RunFolder
from ...verdict import seats
from ...verdict.baseline import drop_of
from ..terminal import finding_text

_NO_PART = {
    "setup": "the same error on several nodes points at the set-up",
    "target": "no fault explains the missed target",
    "diagnosis": "it only explains other findings",
}
_NO_EVIDENCE = "neither a check nor a transfer between two nodes shows a faulty part"


def way_of(test: TestResult) -> tuple[object, ...]:
    """Equal for a test and its retests."""
    return test.case, test.rail, test.initiator, test.target


@dataclass
class Subject:
    results: Results
    finding: Finding
    tests: list[TestResult]  # that show it, the most telling first; none if a check has found it
    is_under_load: bool = False

    @property
    def lead(self) -> TestResult | None:
        """The one whose logs and commands the ticket has."""
        return next(iter(self.tests), None)

    @cached_property
    def involved(self) -> list[str]:
        ends = self.lead.nodes if self.lead else []
        named = self.finding.nodes
        return list(dict.fromkeys([*sorted(ends, key=lambda end: end not in named), *named]))

    @cached_property
    def _by_way(self) -> dict[object, list[tuple[str, TestResult]]]:
        found: dict[object, list[tuple[str, TestResult]]] = defaultdict(list)
        for test in self.results.tests:
            found[way_of(test)].append(("first figure", test))
        for test in self.results.retests:
            label = "retest alone" if test.round is None else "retest beside others"
            found[way_of(test)].append((label, test))
        return found

    def course(self, test: TestResult) -> list[tuple[str, TestResult]]:
        """All measurements of that way, each with its label."""
        return [("under load", test)] if self.is_under_load else self._by_way[way_of(test)]


def _is_within(finding: Finding, named: set[str], test: TestResult) -> bool:
    if finding.rails and all(rail not in finding.rails for rail, _ in seats.of(test)):
        return False
    if finding.kind in ("link", "intermittent") and len(named) == 2:
        return named == set(test.nodes)
    sender, receiver = test.flow
    ends = {"send": [sender], "receive": [receiver]}.get(finding.side or "", [sender, receiver])
    return not named or not named.isdisjoint(ends)


def _is_evidence(test: TestResult) -> bool:
    has_run = len(test.nodes) == 2 and test.ranks and all(rank.command for rank in test.ranks)
    return bool(has_run) and not (test.failed and diagnosis.mistake(test))


def _share(test: TestResult) -> float:
    return 0 if not test.speed else 1 if test.speed.share is None else test.speed.share


def _unexplained(results: Results, finding: Finding, tests: list[TestResult]) -> list[TestResult]:
    """Without those that another finding's node or link has spoilt."""
    others = [f for f in results.findings if f.nodes and not set(f.nodes) & set(finding.nodes)]
    others += [f for f in results.findings if f.kind == "link" and f != finding]
    if finding.kind != "node" and finding.kind != "rail":
        others += [f for f in results.findings if f.kind in ("node", "rail") and f.nodes]
    for other in others:
        if other.kind not in _NO_PART:
            named = set(other.nodes)
            tests = [test for test in tests if not _is_within(other, named, test)]
    return tests


def _showing(results: Results, finding: Finding) -> Iterator[tuple[list[TestResult], bool]]:
    """The kinds of evidence, the strongest first, and whether each is of flows under load."""
    named, slow = set(finding.nodes), results.criteria["slow_percent"] / 100
    first, retests, flows = (
        [test for test in tests if _is_within(finding, named, test) and _is_evidence(test)]
        for tests in (results.tests, results.retests, results.flows)
    )
    if finding.kind == "intermittent":
        yield [test for test in first if _share(test) < slow], False
        return
    failed = [test for test in (*first, *retests) if test.failed]
    yield _unexplained(results, finding, failed), False
    if finding.kind != "inconclusive":
        least = results.criteria["drop_percent"]
        dropped = [test for test in first if (drop_of(test) or 0) >= least]
        if dropped and median(drop_of(test) or 0 for test in first) >= least:
            yield _unexplained(results, finding, dropped), False
        yield _unexplained(results, finding, [f for f in flows if _share(f) < slow]), True
        yield _unexplained(results, finding, dropped), False
    yield failed, False


def _ranked(results: Results, finding: Finding, tests: Sequence[TestResult]) -> list[TestResult]:
    """One for each way. Those come first that were bad alone too, against a node not in doubt."""
    confirmed = {way_of(t) for t in results.retests if t.failed and t.round is None}
    firsts, named = set(map(way_of, results.tests)), set(finding.nodes)
    by_way = {way_of(test): test for test in reversed(tests)}

    def order(test: TestResult) -> tuple[object, ...]:
        way = way_of(test)
        return way not in confirmed, way not in firsts, named >= set(test.nodes), _share(test)

    return sorted(by_way.values(), key=order)


def _subject(run: RunFolder, results: Results, finding: Finding) -> Subject | str:
    """Or why there is none."""
    if finding.kind in _NO_PART:
        return _NO_PART[finding.kind]
    if finding.nodes and (problems := run.problems(finding.nodes[0])):
        is_left_out = any(map(finding.message.endswith, problems))
        faults = (c.text for c in run.all_checks if c.faulty and c.level == "fail")
        if is_left_out and any(map(finding.message.endswith, faults)):
            return Subject(results, finding, [])
        if is_left_out:
            return _NO_EVIDENCE
    if finding.nodes or finding.kind != "inconclusive":
        for tests, is_under_load in _showing(results, finding):
            if tests:
                return Subject(results, finding, _ranked(results, finding, tests), is_under_load)
    return _NO_EVIDENCE


def _lines(findings: dict[int, Finding], remarks: dict[int, str]) -> str:
    lines = (
        f"\n  {number}. {finding.kind}: {finding_text(finding)}{remarks.get(number, '')}"
        for number, finding in findings.items()
    )
    return printable("".join(lines))


def choose(
    run: RunFolder, results: Results, node: str | None, number: int | None
) -> tuple[int, Subject]:
    """Findings have their numbers, from 1, by their places in results.json."""
    every, start = dict(enumerate(results.findings, start=1)), f"run {results.run_id}"
    if not every:
        raise NixlopsError(f"{start} has no finding")
    fitting = {
        place: finding
        for place, finding in every.items()
        if number in (None, place) and node in (None, *finding.nodes)
    }
    if not fitting:
        raise NixlopsError(f"{start} has no such finding, only these:{_lines(every, {})}")
    subjects, refusals = {}, {}
    for place, finding in fitting.items():
        # Nodes with the same fault share a finding, but not a ticket.
        own = replace(finding, nodes=[node]) if node and finding.kind == "node" else finding
        if isinstance(found := _subject(run, results, own), str):
            refusals[place] = f"\n     No ticket: {found}."
        else:
            subjects[place] = found
    if not subjects:
        raise NixlopsError(f"{start} has nothing for a vendor:{_lines(fitting, refusals)}")
    if len(subjects) > 1:
        listed = _lines({place: every[place] for place in subjects}, {})
        raise NixlopsError(f"{start} has several findings; choose with --finding NUMBER:{listed}")
    return subjects.popitem()
