"""The roles `nixlops_manifests` and `nixlops_containers`."""

from ..images import choice
from ..launchers import registry
from ..launchers.base import Launcher
from ..model.stage import Stage
from ..task.task import Task
from . import planning
from .stopping import aborting, deploying


def render(task: Task) -> None:
    launcher = registry.of_run(task)
    if task.selects("render") and not task.check_mode:
        with aborting(task):
            launcher.render()


def choose_image(task: Task) -> None:
    if task.deploys:
        if not task.traits.why_no_image:
            with aborting(task):
                choice.chosen(task)
        task.run.enter(Stage.HOLDING)


@deploying
def start(launcher: Launcher) -> None:
    launcher.acquire()


def plan(task: Task) -> None:
    if task.deploys:
        planning.make_plan(task)
