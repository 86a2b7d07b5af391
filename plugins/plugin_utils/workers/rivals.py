"""Other runs that have workers on this run's nodes."""

import hashlib
from collections.abc import Mapping

from ...module_utils.contract.layout import Claim
from ...module_utils.errors import about
from ...module_utils.facts import claims
from ...module_utils.facts.node import NodeFacts
from ..model.records import Inspection
from ..store import runs
from ..task.task import Task
from . import assignment


def _claim(task: Task, facts: NodeFacts, is_one_machine: bool) -> Claim:
    """Runs that use no link may share a machine, each with a work folder of its own."""
    mark = hashlib.sha256(facts["work_dir"].encode()).hexdigest()[:8]
    info, scope = task.run.info, mark if is_one_machine else claims.EVERYTHING
    return Claim(token=info["token"], scope=scope, run_id=info["run_id"])


def _finished(task: Task, facts: NodeFacts) -> list[str]:
    return [
        other["token"]
        for other in facts["claims"]
        if runs.is_finished(task.settings.output.folder, other["run_id"], other["token"])
    ]


def check(task: Task, inspections: Mapping[str, Inspection]) -> None:
    """Before any worker gets its tests."""
    is_one_machine = len({found["facts"]["network"] for found in inspections.values()}) == 1
    for node, found in inspections.items():
        facts = found["facts"]
        with about(node):
            if facts["claims"]:
                own = _claim(task, facts, is_one_machine)
                claims.check(own, facts["claims"], _finished(task, facts))


def claim(task: Task) -> Claim:
    facts = task.run.inspection(task.node)["facts"]
    return _claim(task, facts, assignment.of(task)["on_one_machine"])


def finished(task: Task) -> list[str]:
    return _finished(task, task.run.inspection(task.node)["facts"])
