"""Make a run's plan, once it is known what its workers see."""

from collections.abc import Mapping
from pathlib import Path

from ...module_utils.contract.schedule import Plan
from ...module_utils.errors import NixlopsError, about
from ..analysis import resume, resumed
from ..analysis.from_run import analyze_run
from ..model.records import Inspection
from ..plan import elastic, planner
from ..report import planned, terminal
from ..settings.switches import read_switch
from ..store.files import write_json
from ..store.folder import RunFolder
from ..task import selection
from ..task.task import Task
from ..verdict import baseline
from ..workers import etcd, probe, rivals
from . import checking, forecasting
from .stopping import halting


def _check_switch(node: Task) -> None:
    """A malformed one has taken its node out, but is to stop the run."""
    try:
        written = node.settings.variables.raw("switch")
    except NixlopsError:  # a template may need the facts of a node that is down
        return
    with about(node.node):
        read_switch(*written)


def _located(task: Task, inspections: Mapping[str, Inspection]) -> dict[str, Inspection]:
    """With what the cluster, if there is one, knows of its network."""
    state = task.run.cluster or task.run.slurm
    positions = state.get("positions", {}) if state else {}
    return {
        node: {**found, "position": positions[node]} if node in positions else found
        for node, found in inspections.items()
    }


def _plan(task: Task, inspections: Mapping[str, Inspection]) -> Plan:
    run, info = task.run, task.run.info
    if task.will_measure:
        rivals.check(task, inspections)
    unfinished = RunFolder(Path(info["resumes"])) if "resumes" in info else None
    if unfinished:
        resume.check_nodes(unfinished, info["nodes"])
    if "elastic" in info:
        plan = elastic.make_plan(info, inspections, run.add_problem)
    else:
        for node in info["nodes"]:
            if node not in inspections:
                _check_switch(task.on(node))
        located, everyone = _located(task, inspections), info["inventory"]
        pairs, sides = selection.pairs(task, everyone), selection.sides(task, everyone)
        plan = planner.make_plan(task.settings, info, located, run.add_problem, pairs, sides)
        planner.check_not_empty(plan)
        planner.check_judgeable(plan, task.settings)
    if earlier := run.baseline:
        baseline.match(earlier, plan["engine"], baseline.cases_of(plan))
    if unfinished:
        resume.take_over(unfinished, run, plan)
    return plan


def _show(task: Task, inspections: Mapping[str, Inspection]) -> None:
    if resumption := task.run.resumption:
        task.say("\n".join(resumed.summary(resumption, task.plan)))
    task.say(planned.plan_text(task.plan))
    forecasting.of_plan(task, inspections)
    for finding in analyze_run(task.run).findings:
        if finding.nodes:
            task.warn(f"Left out, and the run will fail: {terminal.finding_text(finding)}")


def spare_tasks(task: Task) -> None:
    """Tell the roles of the probe and of etcd where they have no work."""
    if not task.run.plan_file.exists():
        return
    planned = (task.run.inspection(node["name"]) for node in task.plan["nodes"])
    installs = task.result["installs"] = probe.is_used(task) and any(map(probe.is_missing, planned))
    if not (installs or task.traits.once):  # an installation may yet take that node out
        task.result["etcd_host"] = etcd.host(task)


def make_plan(task: Task) -> None:
    run = task.run
    for node in run.healthy_nodes():
        if run.inspection(node) is None:
            run.add_problem(node, "Ansible dropped the host before preflight")
    checking.workers(task)
    inspections = run.inspections(run.healthy_nodes())
    with halting(task):
        write_json(run.plan_file, _plan(task, inspections))
        _show(task, inspections)
        spare_tasks(task)
