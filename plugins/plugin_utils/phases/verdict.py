"""The role `nixlops_verdict`."""

from ...module_utils.errors import NixlopsError
from ..analysis.from_run import analyze_run
from ..report import metrics, terminal
from ..task.task import Task
from . import forecasting, outcome
from .cleanup import own_leftovers
from .keeping import remove_old_runs
from .stopping import abort, write_results


def _was_not_to_measure(task: Task) -> bool:
    run = task.run
    wants_results = task.comes_to("nixlops_collect", "collect") and task.selects("deploy")
    has_begun = run.stage.is_launched or run.halted or (wants_results and not task.check_mode)
    return task.opened["new"] and not has_begun


def _give(task: Task) -> None:
    run = task.run
    if _was_not_to_measure(task):
        if any(finding.nodes for finding in analyze_run(run).findings):
            abort(task, NixlopsError("preflight failed"))
        is_preflight = task.selects("deploy") and not task.opened["image_only"]
        place = "" if task.check_mode else f" See {run.path}"
        summary = f"{'Preflight passed' if is_preflight else 'Done'}. Nothing was measured."
        task.say(summary + place)
        outcome.keep_unmeasured(task, summary)
        return
    results = write_results(task)
    outcome.keep(task, results)
    if lack := metrics.lack():
        task.say(lack)
    forecasting.keep_timings(task, results)
    task.say(f"{terminal.results_text(results)}\nResults and logs: {run.path}")
    task.say(f"Report: {run.path / 'report.html'}")
    for message in own_leftovers(task):
        task.say(message)
    if not results.passed:
        raise NixlopsError(terminal.verdict_line(results))


def give(task: Task) -> None:
    try:
        _give(task)
    finally:
        remove_old_runs(task)
