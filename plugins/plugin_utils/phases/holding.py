"""The steps in which the controller works by itself, while the launcher holds nodes for it."""

from ..launchers import registry
from ..task.task import Task
from . import containers, retests
from .stopping import halting


def plan_tests(task: Task) -> None:
    launcher = registry.of_run(task)
    with launcher.holding():
        containers.plan(task)
    if task.deploys and task.will_measure:
        with halting(task):
            launcher.check_plan()


def plan_retests(task: Task) -> None:
    with registry.of_run(task).holding():
        retests.plan(task)
