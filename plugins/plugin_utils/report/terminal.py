"""The results, as text for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..model.kv_answer import Answer
from ..model.results import Finding, Results, TestResult
from ..model.text import listed, printable, show_size, table
from . import baseline, kv_tables, kv_words, load, timeline, warned, wording
from .grades import CROWDED, Grades

_MAX_LISTED, _WORST, _MAX_REASONS, _MAX_COUNTERS = 24, 10, 8, 4
_GENERAL = ("cluster", "inconclusive", "diagnosis")
_OF_CASE = ("backend", "op", "memory", "path", "block")


def _kind(test: TestResult) -> tuple[str, str, str]:
    memory = "/".join(filter(None, (test.initiator_seg_type, test.target_seg_type)))
    return test.backend or "-", test.op_type or "-", memory or "-"


def _is_elastic(test: TestResult) -> bool:
    """Also where it has not run, and so has no timeline."""
    return test.case.startswith("elastic-")


def _name(test: TestResult) -> str:
    return test.case if _is_elastic(test) else " ".join(_kind(test))


def _test_row(test: TestResult) -> tuple[str, ...]:
    """The judged row, or else the best."""
    figures = ("-", "-")
    if test.speed:
        figures = (f"{test.speed.gb_s:.4f}", show_size(test.speed.block_size))
    elif (peak := test.peak) and peak.bandwidth_gb_s is not None:
        figures = (f"{peak.bandwidth_gb_s:.4f}", show_size(peak.block_size))
    path = f"{test.transport} {test.devices['initiator']}" if test.route else "-"
    ends = (test.initiator or "-", test.target or "-")
    return (*ends, *_kind(test), path, *figures, wording.share(test) or "-", test.status)


def _test_table(tests: Sequence[TestResult], width: int | None) -> list[str]:
    """Where it is too wide, a line above it takes what all its rows share."""
    header = ["initiator", "target", "backend", "op", "memory", "path", "GB/s", "block", "share"]
    rows = [[*header, "status"], *(list(_test_row(test)) for test in tests)]
    if any(retests := list(map(wording.retest, tests))):
        rows[0][header.index("GB/s")] = "first GB/s"
        for row, again in zip(rows, ["retested", *retests], strict=True):
            row.insert(-1, again or "-")
    if not width or max(map(len, table(rows))) <= width:
        return table(rows)
    columns = list(zip(*rows, strict=True))
    alike = [own for own in columns if own[0] in _OF_CASE and len(set(own[1:])) == 1]
    shared = ", ".join(f"{own[0]} {own[1]}" for own in alike if own[1] != "-")
    rest = list(zip(*(own for own in columns if own not in alike), strict=True))
    return [f"All: {shared}"] * bool(shared) + table(rest)


def _switch_text(finding: Finding) -> str:
    """Its nodes come last, since a name in front reads as the culprit's."""
    text = finding.message
    if finding.switches and not any(name in text for name in finding.switches):
        text = f"{listed(finding.switches)}: {text}"
    if not finding.nodes:
        return text
    behind = f"{len(finding.nodes)} node(s) behind it, not to be drained for this"
    return f"{text.removesuffix('.')}. {behind}: {listed(finding.nodes)}"


def finding_text(finding: Finding) -> str:
    if finding.kind == "switch":
        return _switch_text(finding)
    is_named = finding.nodes and finding.kind != "link"
    return f"{listed(finding.nodes)}: {finding.message}" if is_named else finding.message


def skips(tests: Sequence[TestResult]) -> list[str]:
    skipped = Counter(_name(test) for test in tests if test.status == "skipped")
    reasons = {_name(t): t.reasons[0] for t in reversed(tests) if t.status == "skipped"}
    return [f"skipped: {count} x {kind}: {reasons[kind]}" for kind, count in skipped.items()]


def _remarks(results: Results, worst: Sequence[TestResult], grades: Grades) -> Iterator[str]:
    yield from skips(results.tests)
    for note, count in Counter(note for test in results.tests for note in test.notes).items():
        yield f"note on {count} test(s): {note}"
    bad = [test for test in (*worst, *results.flows) if test.failed]
    # The table and the findings already say all about a slow test.
    for test in [test for test in bad if test.reasons and test.status != "slow"][:_MAX_REASONS]:
        yield f"{test.status}: {test.id}: {wording.why(test)}"
    for test in [test for test in bad if test.counters][:_MAX_COUNTERS]:
        yield f"counters in {test.id}: {'; '.join(wording.counter_lines(test))}"
    yield from (f"warn: {line}" for line in warned.lines(results.tests, grades))


def _comparison(results: Results) -> list[str]:
    shown = baseline.shown(results, _MAX_LISTED)
    has_drops = results.comparison and results.comparison.drops
    rows = table([baseline.HEADER, *shown.rows]) if has_drops else []
    return [shown.heading, *rows, *shown.changes]


def next_step(results: Results) -> str | None:
    """A known cause says more than the place where it has struck."""
    findings = results.findings
    of_nodes = [finding for finding in findings if finding.kind != "switch"]
    if len(results.bad_nodes) > 1:
        first = next(finding for finding in of_nodes if results.bad_nodes[0] in finding.nodes)
        then = str(first.next_step).rpartition("; then ")[2]
        return f"drain and repair {listed(results.bad_nodes)} (bad-nodes.txt); then {then}"
    is_general = results.status == "fail" and all(f.kind in _GENERAL for f in findings)
    draining = [f for f in of_nodes if f.kind != "diagnosis" and f.nodes == results.bad_nodes != []]
    ordered = [*draining, *sorted(findings, key=lambda f: is_general and f.kind != "diagnosis")]
    return next(filter(None, (finding.next_step for finding in ordered)), None)


def verdict_line(results: Results) -> str:
    counts = Counter(test.status for test in results.tests)
    parts = [f"{count} {status}" for status, count in sorted(counts.items())]
    grades = Grades(results)
    if crowded := sum(grades.of(test) == CROWDED for test in results.tests):
        parts[-1] += f" ({crowded} slow only beside other flows)"
    named = (finding for finding in results.findings if finding.kind in ("node", "rail", "setup"))
    if troubled := {node for finding in named for node in finding.nodes}:
        parts.append(f"{len(troubled)} node(s) with a problem")
    if switches := sum(finding.kind == "switch" for finding in results.findings):
        parts.append(f"{switches} switch problem(s)")
    if any(finding.kind == "target" for finding in results.findings):
        parts.append("target missed")
    line = f"{results.status.upper()}: {', '.join(parts) or 'no test was judged'}"
    line += load.verdict_clause(results)
    is_all_well = results.status != "fail" and any(test.passed for test in results.tests)
    return f"{line}; speed not judged" if is_all_well and results.speed_is_judged is False else line


def _findings(results: Results) -> Iterator[str]:
    diagnoses = [finding for finding in results.findings if finding.kind == "diagnosis"]
    others = [finding for finding in results.findings if finding.kind != "diagnosis"]
    yield from (f"{finding.kind}: {finding_text(finding)}" for finding in others[:_MAX_LISTED])
    if len(others) > _MAX_LISTED:
        yield f"The report has {len(others) - _MAX_LISTED} more findings."
    for finding in diagnoses:
        fix = "" if finding.next_step == next_step(results) else f". Fix: {finding.next_step}"
        yield f"diagnosis: {finding_text(finding)}{fix}"


def _answer(answer: Answer, shown: int) -> list[str]:
    """Where each case is one of the `shown` tests, a table of cases would repeat theirs."""
    has_table = len(answer.cases) > 1 and (
        shown < len(answer.cases) or any(case.tests > 1 for case in answer.cases)
    )
    cases = [f"{kv_tables.cases_title(answer)}:", *table(kv_tables.of_cases(answer)), ""]
    return ["", *(cases if has_table else ()), *kv_words.summary(answer)]


def results_text(results: Results, width: int | None = None) -> str:
    """`width` is the terminal's."""
    executed = [test for test in results.tests if test.status != "skipped"]
    grades = Grades(results)
    worst = executed if len(executed) <= _MAX_LISTED else grades.worst(executed, _WORST, crowded=0)
    lines = []
    for test in worst:
        if test.elastic:
            heading = f"{test.status}: {timeline.title(test.elastic, test.initiator)}"
            lines += ["", heading, *table(list(timeline.rows(test.elastic)))]
    if worst and results.kv:
        lines = table(kv_tables.of_pairs(worst))
    elif worst and not any(map(_is_elastic, worst)):
        lines = _test_table(worst, width)
    if len(worst) < len(executed):
        has_crowded = any(grades.of(test) == CROWDED for test in executed)
        but = ", without those that were slow only beside other flows" if has_crowded else ""
        lines.append(f"These are the worst {len(worst)} of {len(executed)} tests{but}.")
    lines += _answer(results.kv, len(worst)) if results.kv else []
    lines += ["", *_remarks(results, worst, grades), *results.coverage]
    lines += _comparison(results) if results.comparison else []
    lines += _findings(results)
    lines += [f"Next: {step}" for step in [next_step(results)] if step]
    return printable("\n".join([*lines, verdict_line(results)])).strip()
