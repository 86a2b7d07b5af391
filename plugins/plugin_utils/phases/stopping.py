"""End a run that cannot go on, and leave results that say why."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NoReturn

from ...module_utils.errors import NixlopsError, on_error
from ..analysis.from_run import analyze_run
from ..launchers import registry
from ..launchers.base import Launcher
from ..model.results import Results
from ..model.stage import Stage
from ..report import files, terminal
from ..task.task import Task


def write_results(task: Task) -> Results:
    results = analyze_run(task.run, memory=task.play.private_dir)
    if not task.check_mode:
        files.write_all(task.run.path, results, task.run)
        if task.opened["new"] and task.only_checks:
            task.run.make_latest()
    return results


def abort(task: Task, error: NixlopsError) -> NoReturn:
    task.run.update_info(error=str(error))
    findings = write_results(task).findings
    raise NixlopsError("; ".join(map(terminal.finding_text, findings))) from error


def halt(task: Task, error: NixlopsError) -> None:
    """Once containers hold GPUs, the playbook must go on to collect and remove them.

    The tasks in between then do nothing, and the verdict fails.
    """
    if task.run.stage == Stage.OPEN:
        abort(task, error)
    task.run.update_info(error=str(error))
    write_results(task)


def aborting(task: Task) -> AbstractContextManager[None]:
    return on_error(lambda error: abort(task, error))


def halting(task: Task) -> AbstractContextManager[None]:
    return on_error(lambda error: halt(task, error))


def deploying(step: Callable[[Launcher], None]) -> Callable[[Task], None]:
    """For a step that changes the nodes, and is left out once the run has halted."""

    def run(task: Task) -> None:
        if task.deploys and not task.check_mode:
            with halting(task):
                step(registry.of_run(task))

    return run
