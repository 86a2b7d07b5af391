"""The plan and the results, as text for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Plan
from ...module_utils.contract.workload import sweep_points
from ..model.results import Finding, Results, TestResult
from ..model.text import listed, printable, show_duration, show_size, table
from ..verdict.speed import percent
from . import timeline
from .heatmap import badness

_MAX_LISTED, _WORST, _MAX_REASONS = 24, 10, 8
_GENERAL = ("cluster", "inconclusive", "diagnosis")


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _elastic_plan_text(plan: Plan, tests: Sequence[schedule.Test]) -> str:
    rows = [("case", "phases", "deadline", "nodes")]
    planned = Counter(test.case["name"] for test in tests)
    for case in plan["cases"]:
        phases, deadline = len(case["options"]["phases"]), show_duration(case["timeout"])
        rows.append((case["name"], str(phases), deadline, str(planned[case["name"]])))
    heading = f"Plan: {len(tests)} elastic test(s) on {len(plan['nodes'])} node(s), each by itself"
    return "\n".join([heading, *table(rows)])


def plan_text(plan: Plan) -> str:
    tests = (test for test in schedule.all_tests(plan) if not test.is_kept)
    if plan.get("elastic"):
        return _elastic_plan_text(plan, list(tests))
    planned: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    for test in tests:
        (skipped if test.skip else planned)[test.case["name"]] += 1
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


def _is_elastic(test: TestResult) -> bool:
    """Also where it has not run, and so has no timeline."""
    return test.case.startswith("elastic-")


def _name(test: TestResult) -> str:
    return test.case if _is_elastic(test) else " ".join(_kind(test))


def _test_row(test: TestResult) -> tuple[str, ...]:
    """The judged row, or else the best."""
    figures, share = ("-", "-"), "-"
    if test.speed:
        figures = (f"{test.speed.gb_s:.4f}", show_size(test.speed.block_size))
        if test.speed.share is not None:
            share = f"{percent(test.speed.share)} of {test.speed.against}"
    elif (peak := test.peak) and peak.bandwidth_gb_s is not None:
        figures = (f"{peak.bandwidth_gb_s:.4f}", show_size(peak.block_size))
    path = f"{test.transport} {test.devices['initiator']}" if test.route else "-"
    ends = (test.initiator or "-", test.target or "-")
    return (*ends, *_kind(test), path, *figures, share, test.status)


def finding_text(finding: Finding) -> str:
    is_named = finding.nodes and finding.kind != "link"
    return f"{listed(finding.nodes)}: {finding.message}" if is_named else finding.message


def skips(tests: Sequence[TestResult]) -> list[str]:
    skipped = Counter(_name(test) for test in tests if test.status == "skipped")
    reasons = {_name(t): t.reasons[0] for t in reversed(tests) if t.status == "skipped"}
    return [f"skipped: {count} x {kind}: {reasons[kind]}" for kind, count in skipped.items()]


def _remarks(tests: Sequence[TestResult], worst: Sequence[TestResult]) -> Iterator[str]:
    yield from skips(tests)
    for note, count in Counter(note for test in tests for note in test.notes).items():
        yield f"note on {count} test(s): {note}"
    # The table and the findings already say all about a slow test.
    for test in [test for test in worst if test.reasons and test.status != "slow"][:_MAX_REASONS]:
        told = "; ".join(test.reasons[:3])
        error = f"; {test.error}" if test.error and test.error not in told else ""
        yield f"{test.status}: {test.id}: {told}{error}"


def comparison_text(results: Results, limit: int = _MAX_LISTED) -> str:
    comparison = results.comparison
    assert comparison is not None
    drops, least = comparison.drops, results.criteria["drop_percent"]
    lines = [f"{len(drops)} test(s) dropped by {least:g}% or more since {comparison.baseline}."]
    if (typical := comparison.median_drop_percent) is not None:
        lines[0] += f" The median {'dropped' if typical >= 0 else 'rose'} by {abs(typical):g}%."
    rows = [
        (
            drop.test,
            f"{drop.before_gb_s:.4g}",
            f"{drop.after_gb_s:.4g}",
            f"{drop.percent:g}%",
            "; ".join(drop.changes) or "nothing that is recorded",
        )
        for drop in drops[:limit]
    ]
    lines += table([("test", "GB/s before", "after", "drop", "changed"), *rows]) if rows else []
    lines += [
        f"Changed on {listed(change.nodes)}: {change.what} {change.before} to {change.after}"
        for change in comparison.changes[:limit]
    ]
    if not comparison.changes:
        lines.append("No version has changed." if results.nodes else "Logs show no versions.")
    return "\n".join(lines)


def next_step(results: Results) -> str | None:
    """A known cause says more than the place where it has struck."""
    findings = results.findings
    if len(results.bad_nodes) > 1:
        first = next(finding for finding in findings if results.bad_nodes[0] in finding.nodes)
        then = str(first.next_step).rpartition("; then ")[2]
        return f"drain and repair {listed(results.bad_nodes)} (bad-nodes.txt); then {then}"
    is_general = results.status == "fail" and all(f.kind in _GENERAL for f in findings)
    draining = [f for f in findings if f.kind != "diagnosis" and f.nodes == results.bad_nodes != []]
    ordered = [*draining, *sorted(findings, key=lambda f: is_general and f.kind != "diagnosis")]
    return next(filter(None, (finding.next_step for finding in ordered)), None)


def verdict_line(results: Results) -> str:
    counts = Counter(test.status for test in results.tests)
    parts = [f"{count} {status}" for status, count in sorted(counts.items())]
    named = (finding for finding in results.findings if finding.kind in ("node", "rail", "setup"))
    if troubled := {node for finding in named for node in finding.nodes}:
        parts.append(f"{len(troubled)} node(s) with a problem")
    line = f"{results.status.upper()}: {', '.join(parts) or 'no test was judged'}"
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


def results_text(results: Results) -> str:
    executed = [test for test in results.tests if test.status != "skipped"]
    worst = executed if len(executed) <= _MAX_LISTED else sorted(executed, key=badness)[:_WORST]
    lines = []
    for test in worst:
        if test.elastic:
            heading = f"{test.status}: {timeline.title(test.elastic, test.initiator)}"
            lines += ["", heading, *table(list(timeline.rows(test.elastic)))]
    if worst and not any(map(_is_elastic, worst)):
        header = ("initiator", "target", "backend", "op", "memory", "path", "GB/s", "block")
        lines = table([(*header, "share", "status"), *map(_test_row, worst)])
    if len(worst) < len(executed):
        lines.append(f"These are the worst {len(worst)} of {len(executed)} tests.")
    lines += ["", *_remarks(results.tests, worst), *results.coverage]
    lines += [comparison_text(results)] if results.comparison else []
    lines += _findings(results)
    lines += [f"Next: {step}" for step in [next_step(results)] if step]
    return printable("\n".join([*lines, verdict_line(results)])).strip()
