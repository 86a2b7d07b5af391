"""`nixlops_keep_runs`."""

from ..model.text import listed
from ..store import keeping
from ..store.folder import RunFolder
from ..task.task import Task


def note(task: Task, run: RunFolder) -> None:
    """Of every new run, since a later one may have the limit."""
    if not task.check_mode:
        keeping.note_own(run)
        if baseline := task.settings.baseline:
            keeping.note_baseline(baseline, task.settings.output.folder)


def remove_old_runs(task: Task) -> None:
    """Nothing that goes wrong here may change the verdict."""
    output = task.settings.output
    if not output.keep_runs or task.check_mode:
        return
    try:
        removed = keeping.remove_surplus(
            output.folder, output.keep_runs, task.run, task.settings.baseline, task.warn
        )
    except keeping.DAMAGE as error:
        task.warn(f"No old run was removed: {error}")
        return
    if removed:
        task.result["changed"] = True
        task.say(f"Removed {len(removed)} old run(s), for nixlops_keep_runs: {listed(removed)}")
