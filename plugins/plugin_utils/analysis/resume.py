"""Complete an earlier run in a new one, which takes over the tests that have passed."""

import ast
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Plan
from ...module_utils.errors import NixlopsError
from ..model.records import Resumption
from ..model.results import TestResult
from ..model.text import listed
from ..settings import hidden, paths
from ..settings.groups import SUITE
from ..store import runs
from ..store.files import write_json
from ..store.folder import LATEST, RunFolder
from ..verdict import baseline
from ..verdict.inquiry import CUT_SHORT
from .from_run import analyze_run

# These bear on whether a test can run, not on what it shows.
_MAY_DIFFER = ("nixlops_steps", "nixlops_test_timeout", "nixlops_etcd_endpoint")


def find(output_dir: Path, written: str | None) -> RunFolder | None:
    if not written or written.lower() in ("false", "no", "off"):
        return None
    name = LATEST if written.lower() in ("true", "yes", "on", LATEST) else written
    places = (output_dir / name, paths.expanded(name))
    run = next(filter(RunFolder.exists, (RunFolder(path.resolve()) for path in places)), None)
    if run and name == LATEST and not run.info.get("controller", {"measures": True})["measures"]:
        run = runs.last_launched(output_dir)  # not a preflight that has come after it
    if run is None:
        raise NixlopsError(f"nixlops_resume is {written!r}, but there is no run at {places[0]}")
    if holders := run.holders():
        raise NixlopsError(
            f"run {run.info['run_id']} may still be going on {listed(holders)}; "
            "first run collect.yml to let it finish, and cleanup.yml to remove it"
        )
    # One that ended before it had taken anything over stands for the run that it was to complete.
    if not run.stage.is_launched and "resumes" in run.info:
        return find(output_dir, run.info["resumes"])
    return run


def is_same(name: str, before: str, after: str) -> bool:
    """Of a run-wide setting."""
    if name != SUITE:
        return before == after
    old, new = ast.literal_eval(before), ast.literal_eval(after)
    return len(old) == len(new) and all(
        options == others and hidden.same_environment(dict(env), dict(other_env))
        for (options, env), (others, other_env) in zip(old, new, strict=True)
    )


def check_nodes(earlier: RunFolder, nodes: Collection[str]) -> None:
    """Without the node that has failed, the rest would pass."""
    if absent := sorted(set(earlier.info["nodes"]).difference(nodes)):
        raise NixlopsError(
            f"cannot resume run {earlier.info['run_id']} without {listed(absent)}; "
            "give all of its nodes, or start a new run"
        )


def check_request(earlier: RunFolder, settings: Mapping[str, str], elastic: object) -> None:
    """Tests that were measured or judged otherwise cannot stand beside each other."""
    info = earlier.info
    differing = [
        name
        for name, value in info["settings"].items()
        if name not in _MAY_DIFFER and not is_same(name, value, settings.get(name, value))
    ]
    if info.get("elastic") != elastic:
        differing.append("the choice of elastic tests")
    if differing:
        raise NixlopsError(
            f"cannot resume run {info['run_id']}: {differing[0]} differs; "
            "give the playbook and the variables of that run again"
        )


def _conditions(run: RunFolder, plan: Plan) -> dict[str, dict[str, Any]]:
    """What must be as it was, for a node's earlier tests to still speak for it."""
    found: dict[str, dict[str, Any]] = dict(baseline.versions(run, plan))
    for node in plan["nodes"]:
        inspection = run.inspection(node["name"])
        found[node["name"]] |= {
            "boot": inspection["facts"]["machine"],
            "devices": (node["gpus"], node.get("rails")),
            "environment": inspection["environment"]["install_dir"],
            "expected rate or path": {**inspection["fabric"], "switch": None},  # a mere label
        }
    return found


def _env(run: RunFolder, node: str) -> dict[str, str]:
    return dict(run.inspection(node)["environment"]["env"])


def _changed_nodes(earlier: RunFolder, run: RunFolder, plan: Plan) -> dict[str, str]:
    assert earlier.plan is not None
    before, changed = _conditions(earlier, earlier.plan), {}
    for node, now in _conditions(run, plan).items():
        then = before.get(node, now)
        if differing := [what for what in {**then, **now} if then.get(what) != now.get(what)]:
            changed[node] = differing[0]
        elif node in before and not hidden.same_environment(_env(earlier, node), _env(run, node)):
            changed[node] = "environment"
    return changed


def _stands(test: TestResult) -> bool:
    """A test that only its retest has cleared does not: the retests stay behind."""
    is_retested = test.speed is not None and test.speed.retest_gb_s is not None
    return test.status == "pass" or (test.passed and not is_retested)


def _has_failed(test: TestResult) -> bool:
    return test.failed and bool(test.ranks) and CUT_SHORT not in test.reasons


def _spans(numbers: Iterable[int]) -> list[list[int]]:
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return spans


def _keep_seats(earlier: Plan, plan: Plan) -> None:
    """A sample follows the seats, and with other pairs it would not repeat those that failed."""
    now = plan.pop("seats", None)
    if now is None or "seats" not in earlier:
        return
    present, seated = set(now), set(earlier["seats"])
    new = (node for node in now if node not in seated)
    # A new node takes a seat that has become free, so that the others keep their partners.
    kept = [node if node in present else next(new, None) for node in earlier["seats"]]
    plan["seats"] = [*filter(None, kept), *new]


def take_over(earlier: RunFolder, run: RunFolder, plan: Plan) -> None:
    """Copy the logs of the tests that stand, and mark those in the plan."""
    record = Resumption(run_id=earlier.info["run_id"], changed={}, failed={})
    kept = []
    if earlier.plan:
        _keep_seats(earlier.plan, plan)
        record["changed"] = _changed_nodes(earlier, run, plan)
        record["failed"] = earlier.resumption["failed"] if earlier.resumption else {}
        results = analyze_run(earlier).tests
        record["failed"] |= {test.id: record["run_id"] for test in results if _has_failed(test)}
        standing = {test.id for test in results if _stands(test)}
        options = {case["name"]: case["options"] for case in earlier.plan["cases"]}
        for test in schedule.all_tests(plan):
            is_alike = options.get(test.case["name"]) == test.case["options"] and not test.skip
            if test.id in standing and is_alike and record["changed"].keys().isdisjoint(test.nodes):
                shutil.copytree(earlier.logs_dir(test.id), run.logs_dir(test.id))
                kept.append(test.number)
    write_json(run.resumption_file, record)
    plan["kept"] = _spans(kept)
