"""What a run has taken: a small record that it leaves, and that later forecasts read."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import median, median_low
from typing import Any

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Case, Plan
from ...module_utils.contract.workload import LARGE_BLOCK, iterations
from ...module_utils.errors import NixlopsError
from ..model.forecast import Timings
from ..model.records import RunInfo
from ..model.results import Results, TestResult
from ..model.traits import Traits
from ..plan import pace
from ..plan.forecast import path_of, workload_of
from ..store import runs
from ..store.files import read_json
from ..store.folder import RunFolder

_SAMPLED_TESTS = 200  # of a case
_SAMPLED_LOGS = 5
_RECORDS = 5  # a run of another suite, or one that was stopped, leaves gaps that earlier ones fill
# A phase may hold a download or a repair that happens once, and of which the run knows nothing.
_MOST_SLOWNESS = 3
_LARGEST_FIGURE = 1e9
_TABLES = [entry.name for entry in fields(Timings) if entry.name not in ("run_id", "engine")]


def _some(tests: Sequence[TestResult], count: int) -> Sequence[TestResult]:
    return tests[:: max(1, len(tests) // count)]


def _starting_the_probe(plan: Plan) -> set[str]:
    """The first round's tests, which take seconds longer than those that find it running."""
    first = next(schedule.rounds(plan), []) if plan["engine"] == "probe" else []
    return {test.id for test in first if not pace.is_elastic(test.case)}


def _passed(
    plan: Plan, results: Results
) -> Iterator[tuple[Case, str | None, Sequence[TestResult]]]:
    """Some of each case and pattern. A test that was slow, or was repeated, would mislead."""
    by_name: dict[str, list[TestResult]] = defaultdict(list)
    cold = _starting_the_probe(plan)
    for test in results.tests:
        if test.id not in cold:
            by_name[test.case].append(test)
    groups: list[tuple[Case, str | None, list[TestResult]]] = [
        (case, None, by_name[case["name"]]) for case in plan["cases"]
    ]
    groups += [(plan["load"]["case"], name, own.flows) for name, own in results.load.items()]
    for case, pattern, tests in groups:
        if passed := [t for t in tests if t.passed and t.attempt == 1 and t.seconds]:
            yield case, pattern, _some(passed, _SAMPLED_TESTS)


def _wire_seconds(test: TestResult, options: Mapping[str, Any]) -> float:
    return sum(
        row.block_size * row.batch_size * iterations(options, flag, row.block_size) / rate / 1e9
        for row in test.rows
        if (rate := row.bandwidth_gb_s)
        for flag in ("num_iter", "warmup_iter")
    )


def _log_bytes(run: RunFolder, test: TestResult) -> int:
    return sum(log.stat().st_size for log in run.attempt_dir(test.id, 1).glob("rank*.std*"))


def _of_tests(run: RunFolder, plan: Plan, results: Results) -> Timings:
    timings, forecast = Timings(results.run_id, plan["engine"]), run.forecast
    lines = {own.name: own.line_gb_s for own in forecast.stretches} if forecast else {}
    extras: dict[str, list[float]] = defaultdict(list)
    for case, pattern, tests in _passed(plan, results):
        workload, options = workload_of(case, pattern), case["effective"]
        # The lower of two, since a test may have had to start a process.
        timings.seconds[workload] = median_low(test.seconds or 0 for test in tests)
        logs = (_log_bytes(run, test) for test in _some(tests, _SAMPLED_LOGS))
        timings.log_bytes[workload] = max(1, median(logs))
        if line := lines.get(pattern or case["name"]):
            timings.line_gb_s[workload] = line
        if pattern or pace.is_elastic(case) or "kv" in options:
            continue
        beside = median_low((test.seconds or 0) - _wire_seconds(test, options) for test in tests)
        extras[case["runtime"]].append(beside - pace.overhead(case))
        peaks = (test.peak for test in tests)
        large = (row.bandwidth_gb_s for row in peaks if row and row.block_size >= LARGE_BLOCK)
        if rates := list(filter(None, large)):
            timings.gb_s[path_of(case)] = median(rates)
    return replace(timings, extra_seconds={name: median_low(own) for name, own in extras.items()})


def _shape(plan: Plan) -> dict[str, float]:
    sweeps = (c for c in plan["cases"] if "target" in c["roles"] and "spans" not in c)
    return {
        "nodes": len(plan["nodes"]),
        "gpus": max(node["gpus"] for node in plan["nodes"]),
        "rails": max(1, schedule.rail_count(plan)),
        "turns": max((len(schedule.rail_groups(plan, case)) for case in sweeps), default=1),
    }


def _filed(run: RunFolder, test_id: str) -> float:
    """When the last record of a test came. Records come in batches, long after early tests."""
    return run.attempt_dir(test_id, 1).stat().st_mtime


def _ends(run: RunFolder, test_id: str) -> dict[str, float]:
    """By node, each on its own clock, which may be wrong."""
    records = map(read_json, run.attempt_dir(test_id, 1).glob("rank*.json"))
    return {own["node"]: own["started"] + own["seconds"] for own in records}


def _first_ends(run: RunFolder, first: Iterable[str], last: str) -> Iterator[float]:
    """On the controller's clock: counted back from the last test, by a node that was in both."""
    filed, at_last = _filed(run, last), _ends(run, last)
    for test_id in first:
        for node, end in _ends(run, test_id).items():
            if node in at_last:
                yield filed - (at_last[node] - end)


def _phases(
    run: RunFolder, plan: Plan, results: Results, timings: Timings, traits: Traits
) -> Iterator[tuple[str, float]]:
    """The seconds of those in which nothing happened that the next run will not repeat."""
    nodes, planned = run.info["nodes"], run.plan_file.stat().st_mtime
    if run.halted or any(map(run.problems, nodes)) or run.resumption:
        return
    if not (traits.queues or any(run.builds())):
        yield pace.PREFLIGHT, planned - datetime.fromisoformat(run.info["created"]).timestamp()
    passed = [t.id for t in (*results.tests, *results.flows) if t.passed and t.attempt == 1]
    if not passed:
        return
    first = next(schedule.rounds(plan))
    ends = list(_first_ends(run, {test.id for test in first}.intersection(passed), passed[-1]))
    has_installed = any(run.state(node).get("probe_packages") for node in nodes)
    a_test = timings.seconds.get(workload_of(first[0].case, None))
    if ends and a_test and not has_installed:
        yield pace.STARTING, min(ends) - a_test - planned
    if results.passed and not results.retests:
        yield pace.CLOSING, time.time() - _filed(run, passed[-1])


def of_run(
    run: RunFolder, plan: Plan, results: Results, traits: Traits, forks: int | None
) -> Timings:
    """`forks` is None unless this playbook has seen the run from its start."""
    timings = replace(_of_tests(run, plan, results), shape=_shape(plan))
    if forks:
        tests = len(results.tests) + len(results.flows)
        usual = pace.phases(traits, plan["engine"], len(plan["nodes"]), forks, tests)
        for name, seconds in _phases(run, plan, results, timings, traits):
            timings.slowness[name] = min(
                max(seconds / usual[name], 1 / _MOST_SLOWNESS), _MOST_SLOWNESS
            )
    return timings


def _is_sound(timings: Timings) -> bool:
    def lowest(table: str) -> float:
        return {"extra_seconds": -_LARGEST_FIGURE, "shape": 0}.get(table, 1 / _LARGEST_FIGURE)

    return timings.engine in ("probe", "nixlbench") and all(
        lowest(table) <= figure <= _LARGEST_FIGURE
        for table in _TABLES
        for figure in getattr(timings, table).values()
    )


def _records(folder: Path, now: RunInfo, traits: Traits) -> Iterator[Timings]:
    """Of runs like this one, the newest first. A cluster may choose other nodes each time."""
    nodes = set(now["nodes"])
    for run, info in runs.newest_first(folder):
        with contextlib.suppress(NixlopsError, LookupError, TypeError, AttributeError):
            is_alike = info["launcher"] == now["launcher"]
            is_alike &= ("elastic" in info) == ("elastic" in now)
            if is_alike and (traits.once or not nodes.isdisjoint(info["nodes"])):
                timings = Timings(**read_json(run.timings_file, {}))
                if _is_sound(timings):
                    yield replace(timings, run_id=run.path.name)


def of_earlier_runs(folder: Path, now: RunInfo, traits: Traits, engine: str | None) -> Timings:
    """With no engine given, that of the last run."""
    records = _records(folder, now, traits)
    last = next((own for own in records if engine in (None, own.engine)), None)
    if last is None:
        return Timings()
    for older in islice((own for own in records if own.engine == last.engine), _RECORDS - 1):
        merged = {table: getattr(older, table) | getattr(last, table) for table in _TABLES}
        # A time belongs with the rate that the links had then, also where none was known.
        stale = last.seconds.keys() - last.line_gb_s.keys()
        merged["line_gb_s"] = {k: v for k, v in merged["line_gb_s"].items() if k not in stale}
        last = replace(last, **merged)
    return last
