"""The roles `nixlops_probe`, `nixlops_etcd` and `nixlops_benchmark`, but for the retests."""

from ...module_utils.errors import NixlopsError
from ..launchers import registry
from ..launchers.base import Launcher
from ..model.stage import Stage
from ..task.task import Task
from ..workers import messages, probe, terms
from . import announcing
from .stopping import deploying, halt, halting

_INSTALL_SECONDS = 1200  # longer than pip is given


@deploying
def install_probe(launcher: Launcher) -> None:
    launcher.each(launcher.run.is_healthy, probe.install, _INSTALL_SECONDS)


def provide_etcd(task: Task) -> None:
    if task.deploys:
        with halting(task):
            registry.of_run(task).provide_etcd()


def launch(task: Task) -> None:
    if task.check_mode or not task.deploys:
        return
    if task.run.stage.is_launched:
        raise NixlopsError(f"{task.run.path} already holds a run")
    if not any(task.run.is_healthy(node["name"]) for node in task.plan["nodes"]):
        halt(task, NixlopsError("no node is left to test"))
        return
    messages.make_key(task)
    announcing.tests(task)
    task.run.enter(Stage.HANDING_OVER)


@deploying
def start_workers(launcher: Launcher) -> None:
    def start(node: Task) -> None:
        launcher.channel(node).start(messages.config(node))

    launcher.each(launcher.run.is_healthy, start)


@deploying
def hand_over(launcher: Launcher) -> None:
    def send(node: Task) -> None:
        launcher.channel(node).hand_over(messages.stage(node))

    launcher.each(launcher.run.is_healthy, send)


def await_workers(launcher: Launcher, also_failed: bool = False) -> None:
    """File their records as they come, until the last. A failed node's spool may still be there."""
    run = launcher.run

    def await_one(node: Task) -> None:
        channel = launcher.channel(node)
        if run.is_healthy(node.node) or (also_failed and channel.spool_stays):
            channel.follow("end", terms.stage_seconds(node))

    launcher.each(run.is_working, await_one)


def follow(task: Task) -> None:
    # Ansible starts this task only when the last has ended on all nodes.
    if task.run.stage == Stage.HANDING_OVER and not task.check_mode:
        task.run.enter(Stage.TESTING)
    was_healthy = task.run.is_healthy(task.node)
    deploying(await_workers)(task)
    if was_healthy and not task.run.is_healthy(task.node):
        announcing.loss(task)
