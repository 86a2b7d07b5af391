"""Results as a pure function of a run folder."""

import signal
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils import schedule
from ...module_utils.errors import NixlopsError
from ...module_utils.schedule import Plan, Retest
from ...module_utils.signatures import WORKER_GONE
from ..plan.criteria import Criteria
from ..run_folder import Baseline, RunFolder
from ..verdict import baseline
from ..verdict.culprits import RECHECK
from ..verdict.inquiry import CUT_SHORT, Layer
from ..verdict.judge import Brief, inquire, judge
from ..verdict.speed import References
from . import from_elastic, resumed
from .attempts import Attempts
from .coverage import of_run
from .model import Finding, Results, TestResult

MAX_WAVES = 12
_CUT_OFF_CODES = (None, 128 + signal.SIGTERM)


@dataclass(frozen=True)
class Overrides:
    """What a user wants judged otherwise than the run itself did."""

    criteria: Mapping[str, Any] = field(default_factory=dict)
    expected_gb_s: float | None = None
    expect_rdma: bool | None = None
    baseline: Baseline | None = None


def _problems(run: RunFolder) -> Iterator[tuple[Finding, bool]]:
    """Each with whether it is a fault of its nodes, not of the set-up."""
    nodes: dict[tuple[str, bool], list[str]] = {}
    for node in run.info["nodes"]:
        for problem in run.problems(node):
            nodes.setdefault((problem["message"], problem["faulty"]), []).append(node)
    for (message, faulty), names in nodes.items():
        step = f"repair that, then {RECHECK}" if faulty else "correct that, and run again"
        yield Finding("node", names, message, step), faulty


def _cut_off(tests: Sequence[TestResult]) -> list[str]:
    """The nodes that several peers have lost. One peer alone may be the one that is cut off."""
    reporters: dict[str, set[str]] = defaultdict(set)
    for test in tests:
        for node in test.nodes if test.reasons else ():
            if WORKER_GONE.format(node) in test.reasons:
                reporters[node].update(test.nodes)
    return [node for node, seen_by in reporters.items() if len(seen_by - {node}) > 1]


def _interruption(run: RunFolder) -> str | None:
    """Why tests may be missing through no fault of their nodes."""
    states = [run.state(node) for node in run.info["nodes"]]
    if any(state.get("stopped") for state in states):
        return "the run was stopped before it had finished"
    if run.info.get("handing_over"):
        return "the controller ended while it handed out the tests"
    is_running = any(state.get("working") and not state.get("problems") for state in states)
    return "the run has not finished" if is_running and run.info.get("launched") else None


def _way_on(run: RunFolder) -> str:
    resume = f"run again with nixlops_resume={run.info['run_id']}"
    states = (run.state(node) for node in run.healthy_nodes())
    if not any(state.get("working") for state in states):
        return resume
    return f"run cleanup.yml, and {resume}" if run.info.get("handing_over") else "run collect.yml"


def _mark_cut_short(run: RunFolder, results: Results) -> None:
    """Such a test has failed, but says nothing of its nodes."""
    for test in (*results.tests, *results.retests) if _interruption(run) else ():
        if any(rank.exit_code in _CUT_OFF_CODES for rank in test.ranks):
            test.reasons.insert(0, CUT_SHORT)


def _able(plan: Plan, layer: Layer, left_out: set[str]) -> list[str]:
    [case] = (case for case in plan["cases"] if case["name"] == layer.case)
    return [
        node["name"]
        for node in plan["nodes"]
        if node["name"] not in left_out
        and node["gpus"] >= max(case["gpus"].values())
        and (layer.rail is None or layer.rail < len(node["rails"]))
    ]


def _read(run: RunFolder, overrides: Overrides) -> tuple[Results, Brief]:
    """The tests as their logs show them, before speed is judged."""
    info, plan, problems = run.info, run.plan, list(_problems(run))
    results = Results(info["run_id"], "pass", plan["engine"] if plan else None, [], [], [])
    results.findings = [finding for finding, _ in problems]
    faulty = (node for finding, is_fault in problems if is_fault for node in finding.nodes)
    results.bad_nodes = list(dict.fromkeys(faulty))
    criteria = replace(Criteria(**info.get("criteria", {})), **overrides.criteria)
    if not plan or not info.get("launched"):
        return results, Brief(References(criteria))
    if plan.get("elastic"):
        if overrides.baseline or overrides.expected_gb_s:
            raise NixlopsError(f"{info['run_id']} is an elastic run, whose speed is not judged")
        results.tests = from_elastic.tests(run, plan)
        _mark_cut_short(run, results)
        results.coverage = list(from_elastic.coverage(run, results.tests))
        results.findings += from_elastic.findings(results.tests)
        results.nodes = dict(baseline.versions(run, plan))
        return results, Brief(References(criteria), judges_speed=False)
    attempts = Attempts(run, plan, overrides.expect_rdma)
    results.tests = list(map(attempts.result, schedule.all_tests(plan)))
    retests: Plan = {**plan, "retests": [retest for wave in run.waves for retest in wave]}
    results.retests = list(map(attempts.result, schedule.all_tests(retests)))
    _mark_cut_short(run, results)
    results.cases, results.nodes = baseline.cases_of(plan), dict(baseline.versions(run, plan))
    results.coverage = list(of_run(run, plan, results.tests, attempts.ports))
    given: dict[str | None, float | None] = {
        node: fabric["expected_gb_s"] for node, fabric in attempts.fabrics.items()
    }
    given[None] = overrides.expected_gb_s
    suspects = info.get("suspects")
    references = References(
        criteria,
        given={node: rate for node, rate in given.items() if rate},
        networks={node: ports.network for node, ports in attempts.ports.items()},
        healthy=set(suspects["healthy"] if suspects else ()),
    )
    for node in [] if _interruption(run) else _cut_off(results.tests):
        if not run.problems(node):
            message = "the other workers lost it during the run, though the controller reached it"
            step = f"drain {node}, check its link to the other nodes; then {RECHECK}"
            results.findings.append(Finding("node", [node], message, step))
            results.bad_nodes.append(node)
    left_out = {node for finding in results.findings for node in finding.nodes}
    # The retests that there are were chosen for the run's own criteria.
    can_retest = "criteria" in info and criteria.retests > 0 and overrides == Overrides()
    return results, Brief(
        references,
        overrides.baseline or run.baseline,
        can_retest,
        left_out,
        lambda layer: _able(plan, layer, left_out),
    )


def next_wave(run: RunFolder, available: set[str]) -> list[Retest]:
    if len(run.waves) >= MAX_WAVES:
        return []
    inquiry, _ = inquire(*_read(run, Overrides()))
    return inquiry.next_wave(available)


def analyze_run(run: RunFolder, overrides: Overrides | None = None) -> Results:
    results, brief = _read(run, overrides or Overrides())
    info, has_faulty_node = run.info, bool(results.bad_nodes)
    if results.tests and (resumption := run.resumption) and (plan := run.plan):
        resumed.annotate(results, resumption, plan)
    obstacle, way_on = info.get("error"), None
    if not obstacle and (obstacle := _interruption(run)):
        way_on = _way_on(run)
    if not any(test.passed or test.ranks for test in results.tests):
        obstacle = obstacle or "no test was executed"
    results.status = "fail" if results.findings else "pass"
    if obstacle:
        results.findings.append(Finding("inconclusive", [], obstacle, way_on))
        results.status = "fail" if has_faulty_node else "error"
    judge(results, brief)
    return results
