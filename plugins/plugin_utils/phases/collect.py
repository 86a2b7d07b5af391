"""The role `nixlops_collect`."""

from ..launchers import registry
from ..launchers.base import WorkersLost
from ..model.stage import Stage
from ..task.task import Task
from .benchmark import await_workers
from .stopping import halt, write_results


def fetch(task: Task) -> None:
    launcher, stage = registry.of_run(task), task.run.stage
    if task.check_mode or stage == Stage.HANDING_OVER:
        return  # workers would wait for tests, or for peers, that never come
    try:
        if stage.is_launched:
            await_workers(launcher, also_failed=True)
        launcher.keep_evidence()
    except WorkersLost as error:  # any other may be this playbook's own, and must not end the run
        halt(task, error)


def report(task: Task) -> None:
    if task.selects("deploy") or not task.opened["new"]:
        write_results(task)
