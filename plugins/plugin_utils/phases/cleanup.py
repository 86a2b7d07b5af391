"""The role `nixlops_cleanup`. What stays behind is still noted, for the next clean-up."""

from contextlib import AbstractContextManager

from ...module_utils.errors import NixlopsError, on_error
from ..launchers import registry
from ..model.text import listed
from ..store import runs
from ..store.folder import RunFolder
from ..task.task import Task


def _best_effort(task: Task) -> AbstractContextManager[None]:
    place = "the cluster" if task.traits.once else task.node
    return on_error(lambda error: task.warn(f"Cannot clean up on {place}: {error}"))


def remove_workers(task: Task) -> None:
    """`builds` and `has_more` choose the role's further tasks."""
    launcher = registry.of_run(task)
    task.result.update(builds=task.run.started_builds(), has_more=launcher.has_more())
    with _best_effort(task):
        launcher.remove_workers()


def release(task: Task) -> None:
    launcher = registry.of_run(task)
    if launcher.has_more():
        with _best_effort(task):
            launcher.release()


def _leftovers(run: RunFolder, places: list[str]) -> str:
    run_id = run.info["run_id"]
    return (
        f"Run {run_id} still has files or processes on {listed(places)}; cleanup.yml removes "
        f"them, with that run's inventory, no --limit and nixlops_run_id={run_id}."
    )


def own_leftovers(task: Task) -> list[str]:
    """Also on the nodes that this playbook's inventory or --limit leaves out."""
    places = [] if task.check_mode else task.run.leftovers() + task.run.elsewhere()
    return [_leftovers(task.run, places)] if places else []


def confirm_clean(task: Task) -> None:
    left = own_leftovers(task)
    if not (left or task.check_mode or task.settings.output.run_id):
        left = [
            _leftovers(run, run.holders()) for run in runs.abandoned(task.settings.output.folder)
        ]
    if left:
        raise NixlopsError(" ".join(left))
