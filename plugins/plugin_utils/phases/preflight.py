"""The role `nixlops_preflight`, once its run is open."""

from ...module_utils.errors import NixlopsError
from ..launchers import registry
from ..task.task import Task
from . import checking, forecasting, planning, toolkit
from .stopping import abort, halting


def inspect(task: Task) -> None:
    launcher = registry.of_run(task)
    with halting(task):
        launcher.inspect()


def plan(task: Task) -> None:
    run, unseen = task.run, task.traits.unseen
    if checks := registry.of_run(task).judge_hosts():
        checking.record(task, checks)
    if not unseen:
        planning.make_plan(task)
    elif task.selects("deploy") and run.info["nodes"] and not run.healthy_nodes():
        abort(task, NixlopsError("no node passed preflight"))
    else:
        task.say(f"Not checked until the workers start: their {unseen}. The plan follows then.")
        forecasting.before_plan(task)
    if task.comes_to("nixlops_toolkit", "toolkit") and (cause := toolkit.why_idle(task)):
        task.say(f"Toolkit phase skipped: {cause}.")
        task.result["skips_toolkit"] = True
