"""The plan, as text for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Case, Plan
from ...module_utils.contract.workload import sweep_points
from ..model.forecast import Forecast
from ..model.text import (
    listed,
    printable,
    rough_bytes,
    rough_duration,
    show_duration,
    show_size,
    table,
)
from . import kv_tables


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


def _rails_at_once(plan: Plan) -> Iterator[str]:
    cases = [*plan["cases"], *([plan["load"]["case"]] if "load" in plan else [])]
    by_groups: dict[str, list[str]] = {}
    for case in cases:
        if any(len(group) > 1 for group in case.get("together", ())):
            groups = (", ".join(map(str, group)) for group in case["together"])
            by_groups.setdefault("; then ".join(groups), []).append(case["name"])
    for rails, names in by_groups.items():
        where = "" if len(names) == len(cases) else f" in {listed(names, 3)}"
        yield f"Rails run at once{where}: {rails}."


def _rail_spans(plan: Plan) -> Iterator[str]:
    spans = (case.get("spans", ()) for case in plan["cases"])
    groups = ("; ".join(", ".join(map(str, group)) for group in own) for own in spans if own)
    for rails in dict.fromkeys(groups):
        yield f"A pair has a test on each of these groups of rails, one rail a rank: {rails}."


def _load_plan(plan: Plan) -> Iterator[str]:
    rounds: dict[str | None, list[int]] = {}
    for flows in filter(None, schedule.load_rounds(plan)):
        rounds.setdefault(flows[0].pattern, []).append(len(flows))
    for pattern, sizes in rounds.items():
        yield (
            f"Then under load: {pattern}, {len(sizes)} round(s) of "
            f"{_span(str(min(sizes)), str(max(sizes)))} flows at once "
            f"on {len(plan['load']['nodes'])} nodes."
        )
    if "no_load" in plan:
        yield f"No load pattern: {plan['no_load'].removesuffix('.')}."


def _sweep_row(case: Case, tests: str) -> tuple[str, ...]:
    points = sweep_points(case["effective"])
    return (
        case["name"],
        _span(show_size(points[0][0]), show_size(points[-1][0])),
        _span(str(points[0][1]), str(points[-1][1])),
        show_size(case["effective"]["total_buffer_size"]),
        case["runtime"],
        show_duration(case["timeout"]),
        tests,
    )


def _case_tables(cases: Sequence[Case], tests: dict[str, str]) -> Iterator[str]:
    if sweeps := [_sweep_row(c, tests[c["name"]]) for c in cases if "kv" not in c["effective"]]:
        header = ("case", "blocks", "batches", "buffer", "runtime", "deadline", "tests")
        yield from table([header, *sweeps])
    if hand_overs := [case for case in cases if "kv" in case["effective"]]:
        traffic = hand_overs[0]["effective"]["kv"]
        yield printable(f"KV cache of {traffic['model']}, in {traffic['dtype']}:")
        yield from table(kv_tables.of_plan(hand_overs, tests))


def plan_text(plan: Plan) -> str:
    tests = (test for test in schedule.all_tests(plan) if not test.is_kept)
    if plan.get("elastic"):
        return _elastic_plan_text(plan, list(tests))
    planned: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    for test in tests:
        (skipped if test.skip else planned)[test.case["name"]] += 1
    counts = {
        name: str(planned[name]) + f", {skipped[name]} skipped" * bool(skipped[name])
        for name in (case["name"] for case in plan["cases"])
    }
    tables = _case_tables(plan["cases"], counts)
    versions = ", ".join(dict.fromkeys(node["engine_version"] for node in plan["nodes"]))
    heading = (
        f"Plan: {planned.total()} test(s) in {sum(1 for _ in schedule.rounds(plan))} round(s) "
        f"on {len(plan['nodes'])} node(s). Engine: {plan['engine']}, {versions}"
    )
    return "\n".join(
        [heading, *tables, *_rail_spans(plan), *_rails_at_once(plan), *_load_plan(plan)]
    )


def _work(forecast: Forecast) -> str:
    return f"{forecast.tests:,} test(s) in {forecast.rounds:,} round(s)"


def forecast_text(forecast: Forecast) -> str:
    loads = sum(stretch.rounds for stretch in forecast.stretches if stretch.is_load)
    lines = [
        f"Forecast: about {rough_duration(forecast.seconds)} for {_work(forecast)}"
        + f" and {loads} under load" * bool(loads)
        + f"; {rough_bytes(forecast.traffic_bytes)} of traffic, "
        f"{rough_bytes(forecast.disk_bytes)} on disk.",
    ]
    if forecast.basis:
        lines.append(printable(f"Based on {'; '.join(forecast.basis)}."))
    if sample := forecast.sample:
        lines.append(
            f"With nixlops_pairs=sample: about {rough_duration(sample.seconds)} for "
            f"{_work(sample)}; {rough_bytes(sample.traffic_bytes)} of traffic."
        )
    return "\n".join(lines)
