"""Results as a pure function of a run folder."""

import signal
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...module_utils.contract.schedule import Retest
from ...module_utils.contract.signatures import WORKER_GONE
from ...module_utils.errors import NixlopsError
from ..model.records import Baseline
from ..model.results import Finding, Results, TestResult
from ..model.stage import Stage
from ..model.text import listed
from ..settings.criteria import Criteria
from ..store.folder import STOPPED, RunFolder
from ..store.sharing import without_collection
from ..verdict import baseline, drain
from ..verdict.inquiry import CUT_SHORT
from ..verdict.judge import Brief, inquire, judge
from ..verdict.recheck import RECHECK
from ..verdict.speed import References
from . import from_elastic, named, readings, resumed, site
from .coverage import of_run, untested_rails

MAX_WAVES = 20
_LOST = "the other workers lost it during the run, though the controller reached it"
_OF_LOAD = ("oversubscription", "load_floor_percent")
_CUT_OFF_CODES = (None, 128 + signal.SIGTERM)


@dataclass(frozen=True)
class Overrides:
    """What a user wants judged otherwise than the run itself did."""

    criteria: Mapping[str, Any] = field(default_factory=dict)
    expected_gb_s: float | None = None
    expect_rdma: bool | None = None
    baseline: Baseline | None = None

    def applied_to(self, own: Criteria) -> Criteria:
        """Whoever gives a reference wants it used."""
        implied = {"judge_speed": True} if self.expected_gb_s or self.baseline else {}
        return replace(own, **{**implied, **self.criteria})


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
    if run.stop_file.exists() or any(state.get("stopped") for state in states):
        return STOPPED
    if run.stage == Stage.HANDING_OVER:
        return "the controller ended while it handed out the tests"
    is_running = any(state.get("working") and not state.get("problems") for state in states)
    return "the run has not finished" if is_running and run.stage.is_launched else None


def _way_on(run: RunFolder) -> str:
    resume, which = (f"nixlops_{name}={run.info['run_id']}" for name in ("resume", "run_id"))
    can_finish = run.stage != Stage.HANDING_OVER and not run.halted
    if can_finish and any(map(run.is_working, run.healthy_nodes())):
        return f"run collect.yml with {which}"
    first = f"run cleanup.yml with {which}, and " if run.holders() else ""
    return f"{first}run again with {resume}"


def _gaps(run: RunFolder, results: Results) -> Iterator[Finding]:
    """Why tests are missing through no node's fault."""
    tested = {node for test in results.tests if test.was_executed for node in test.nodes}
    if error := run.info.get("error"):
        yield Finding("inconclusive", [], drain.with_cause(error))
    elif interruption := _interruption(run):
        yield Finding("inconclusive", [], interruption, _way_on(run))
    elif tested and "elastic" not in run.info:
        yield from _untested(run, results, tested)


def _untested(run: RunFolder, results: Results, tested: set[str]) -> Iterator[Finding]:
    skips = {n: t.reasons[0] for t in results.tests if t.status == "skipped" for n in t.nodes}
    attempted = {node for test in results.tests if test.failed for node in test.nodes} | tested
    if idle := [node for node in skips if node not in attempted]:
        message = f"not tested, since every test was skipped: {skips[idle[0]]}"
        yield Finding("inconclusive", idle, message, "choose tests that fit, or use --limit")
    elif run.plan:
        yield from untested_rails(run.plan, results.tests)
    suspects, here = run.info.get("suspects"), set(run.info["nodes"])
    if suspects and (absent := [node for node in suspects["nodes"] if node not in here]):
        message = f"suspects of run {suspects['run_id']} that this run leaves out"
        yield Finding("inconclusive", absent, message, f"test {listed(absent)} too: {RECHECK}")


def _mark_cut_short(run: RunFolder, results: Results) -> None:
    """Such a test has failed, but says nothing of its nodes."""
    for test in (*results.tests, *results.retests, *results.flows) if _interruption(run) else ():
        if any(rank.exit_code in _CUT_OFF_CODES for rank in test.ranks):
            test.reasons.insert(0, CUT_SHORT)


def _read(run: RunFolder, overrides: Overrides, memory: Path | None) -> tuple[Results, Brief]:
    """The tests as their logs show them, before speed is judged."""
    info, plan = run.info, run.plan
    results = Results(info["run_id"], "error", plan["engine"] if plan else None, [], [], [])
    criteria = overrides.applied_to(Criteria.of(info.get("criteria", {})))
    if not plan or not run.stage.is_launched:
        return results, Brief(References(criteria))
    if plan.get("elastic"):
        if overrides.baseline or overrides.expected_gb_s:
            raise NixlopsError(f"{info['run_id']} is an elastic run, whose speed is not judged")
        results.tests = from_elastic.tests(run, plan)
        _mark_cut_short(run, results)
        results.coverage = list(from_elastic.coverage(run, results.tests))
        results.findings += from_elastic.findings(results.tests)
        results.nodes = dict(baseline.versions(run, plan))
        return results, Brief(References(criteria), has_speeds=False, is_run=False)
    if memory and overrides.expect_rdma is None:
        reading = readings.recall(run, plan, memory)
    else:
        reading = readings.read(run, plan, overrides.expect_rdma)
    attempts = reading.attempts
    results.tests, results.retests, results.load = reading.tests, reading.retests, reading.load
    results.switches = {n["name"]: n["switches"] for n in plan["nodes"] if "switches" in n}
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
    lost = [] if _interruption(run) else _cut_off(results.tests)
    left_out = {*lost, *filter(run.problems, info["nodes"])}
    # The retests that there are were chosen for the run's own criteria.
    of_tests = {name: value for name, value in overrides.criteria.items() if name not in _OF_LOAD}
    can_retest = criteria.retests > 0 and replace(overrides, criteria=of_tests) == Overrides()
    return results, Brief(
        references,
        overrides.baseline or run.baseline,
        can_retest,
        left_out,
        # A stored run that knows no load has had no surveys, so none is missing.
        site.of_plan(plan, left_out, has_surveys=_OF_LOAD[0] in info.get("criteria", {})),
    )


def _recheck_proviso(run: RunFolder) -> str:
    """A scheduler lets no test onto a node that has been drained."""
    if run.cluster_file.exists():
        return ", uncordoned or with its taint in nixlops_tolerations"
    return ", once Slurm has it in service" if run.slurm_file.exists() else ""


@without_collection()
def next_wave(run: RunFolder, available: set[str], memory: Path | None = None) -> list[Retest]:
    if len(run.waves) >= MAX_WAVES or "elastic" in run.info:
        return []
    inquiry, _ = inquire(*_read(run, Overrides(), memory))
    return inquiry.next_wave(available)


@without_collection()
def analyze_run(
    run: RunFolder, overrides: Overrides | None = None, memory: Path | None = None
) -> Results:
    """In `memory`, a private folder, a playbook's tasks keep what they have read of the logs."""
    results, brief = _read(run, overrides or Overrides(), memory)
    if results.tests and (resumption := run.resumption) and (plan := run.plan):
        resumed.annotate(results, resumption, plan)
    excused = named.unfit_peers(run)
    problems = {node: run.problems(node) for node in run.info["nodes"] if node not in excused}
    problems |= {node: [_LOST] for node in brief.left_out if not run.problems(node)}
    checks = run.all_checks if any(problems.values()) else []
    brief = replace(
        brief,
        suspicions=list(drain.of_problems(problems, checks)),
        gaps=list(_gaps(run, results)),
        recheck_proviso=_recheck_proviso(run),
    )
    judge(results, brief)
    results.coverage += named.coverage(run, results)
    return results
