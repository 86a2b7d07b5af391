"""The plan and the results, as text for a terminal."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ...module_utils import schedule
from ...module_utils.schedule import Plan
from ...module_utils.workload import sweep_points
from ..plan.values import show_size
from ..results.model import Finding, Results, TestResult
from .progress import show_duration

_MAX_LISTED = 60
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text from nodes must not steer the terminal."""
    return _CONTROL.sub(" ", text)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def plan_text(plan: Plan) -> str:
    tests = list(schedule.all_tests(plan))
    planned = Counter(test.case["name"] for test in tests if not test.skip)
    skipped = Counter(test.case["name"] for test in tests if test.skip)
    rows = [("case", "blocks", "batches", "buffer", "runtime", "deadline", "tests")]
    for case in plan["cases"]:
        name, points = case["name"], sweep_points(case["effective"])
        rows.append(
            (
                name,
                _span(show_size(points[0][0]), show_size(points[-1][0])),
                _span(str(points[0][1]), str(points[-1][1])),
                show_size(case["effective"]["total_buffer_size"]),
                case["runtime"],
                show_duration(case["timeout"]),
                f"{planned[name]}, {skipped[name]} skipped"
                if skipped[name]
                else str(planned[name]),
            )
        )
    versions = ", ".join(dict.fromkeys(node["engine_version"] for node in plan["nodes"]))
    heading = (
        f"Plan: {planned.total()} test(s) in {sum(1 for _ in schedule.rounds(plan))} round(s) "
        f"on {len(plan['nodes'])} node(s). Engine: {plan['engine']}, {versions}"
    )
    return "\n".join([heading, *table(rows)])


def _kind(test: TestResult) -> tuple[str, str, str]:
    memory = "/".join(filter(None, (test.initiator_seg_type, test.target_seg_type)))
    return test.backend or "-", test.op_type or "-", memory or "-"


def _test_row(test: TestResult) -> tuple[str, ...]:
    peak = test.peak
    figures = ("-", "-", "-")
    if peak and peak.bandwidth_gb_s is not None:
        figures = (f"{peak.bandwidth_gb_s:.4f}", show_size(peak.block_size), str(peak.batch_size))
    return (test.initiator or "-", test.target or "-", *_kind(test), *figures, test.status)


def finding_text(finding: Finding) -> str:
    return f"{', '.join(finding.nodes)}: {finding.message}" if finding.nodes else finding.message


def _remarks(tests: Sequence[TestResult], listed: Sequence[TestResult]) -> Iterator[str]:
    skipped = Counter(" ".join(_kind(test)) for test in tests if test.status == "skipped")
    reasons = {" ".join(_kind(t)): t.reasons[0] for t in reversed(tests) if t.status == "skipped"}
    for kind, count in skipped.items():
        yield f"skipped: {count} x {kind}: {reasons[kind]}"
    for note, count in Counter(note for test in tests for note in test.notes).items():
        yield f"note on {count} test(s): {note}"
    for test in listed:
        if test.reasons:
            yield f"{test.status}: {test.id}: {'; '.join(test.reasons[:3])}"


def verdict_line(results: Results) -> str:
    counts = Counter(test.status for test in results.tests)
    parts = [f"{count} {status}" for status, count in sorted(counts.items())]
    troubled = {node for finding in results.findings for node in finding.nodes}
    if troubled:
        parts.append(f"{len(troubled)} node(s) with a problem")
    return f"{results.status.upper()}: {', '.join(parts) or 'no test was judged'}"


def results_text(results: Results) -> str:
    executed = [test for test in results.tests if test.status != "skipped"]
    listed = executed
    if len(executed) > _MAX_LISTED:
        listed = sorted(
            executed, key=lambda test: (test.passed, (test.peak and test.peak.bandwidth_gb_s) or 0)
        )[:_MAX_LISTED]
    lines = []
    if listed:
        header = ("initiator", "target", "backend", "op", "memory", "peak GB/s", "block", "batch")
        lines = table([(*header, "status"), *map(_test_row, listed)])
    if len(listed) < len(executed):
        lines.append(f"These are the worst {len(listed)} of {len(executed)} tests.")
    lines += ["", *_remarks(results.tests, listed), *map(finding_text, results.findings)]
    lines += [*results.coverage, verdict_line(results)]
    return printable("\n".join(lines)).strip()
