"""A run's tests as their logs show them. The tasks of one playbook read each log once."""

import contextlib
import pickle
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Plan
from ..model.records import NodeState
from ..model.results import Load, TestResult
from ..results.attempts import Attempts
from ..store.folder import RunFolder


@dataclass
class Reading:
    attempts: Attempts
    tests: list[TestResult]
    load: dict[str, Load]
    retests: list[TestResult] = field(default_factory=list)
    waves: int = 0
    states: dict[str, NodeState] = field(default_factory=dict)  # when it was last added to


def _still_holds(reading: Reading, run: RunFolder) -> bool:
    """A worker that had finished can only have told of later waves."""
    has_new_waves = len(run.waves) > reading.waves
    return all(
        state.get("next_record") == run.state(node).get("next_record")
        or (has_new_waves and not state.get("working"))
        for node, state in reading.states.items()
    )


def _read_plan(run: RunFolder, plan: Plan, expect_rdma: bool | None) -> Reading:
    attempts = Attempts(run, plan, expect_rdma)
    tests = attempts.results([*schedule.all_tests(plan)])
    flows = [flow for flows in schedule.load_rounds(plan) for flow in flows]
    load: dict[str, Load] = {}
    for flow, result in zip(flows, attempts.results(flows), strict=True):
        load.setdefault(str(flow.pattern), Load([])).flows.append(result)
    return Reading(attempts, tests, load)


def _add_waves(run: RunFolder, plan: Plan, reading: Reading) -> None:
    reading.states, waves = {node: run.state(node) for node in run.info["nodes"]}, run.waves
    new: Plan = {**plan, "retests": [retest for wave in waves[reading.waves :] for retest in wave]}
    reading.retests += reading.attempts.results([*schedule.all_tests(new)])
    reading.waves = len(waves)


def read(run: RunFolder, plan: Plan, expect_rdma: bool | None = None) -> Reading:
    reading = _read_plan(run, plan, expect_rdma)
    _add_waves(run, plan, reading)
    return reading


def recall(run: RunFolder, plan: Plan, private_dir: Path) -> Reading:
    """Reads what is new since the last call. Pickles must never come from a run folder."""
    planned, later = (private_dir / f"{run.info['token']}.{part}" for part in ("tests", "retests"))
    with contextlib.suppress(FileNotFoundError):
        reading: Reading = pickle.loads(later.read_bytes())
        if _still_holds(reading, run):
            _add_waves(run, plan, reading)
            later.write_bytes(pickle.dumps(reading))
            with planned.open("rb") as file:
                reading.tests, reading.load = pickle.load(file)
            return reading
    reading = read(run, plan)
    with planned.open("wb") as file:
        pickle.dump((reading.tests, reading.load), file)
    later.write_bytes(pickle.dumps(replace(reading, tests=[], load={})))
    return reading
