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
    """None may begin before all have started: it would take a peer that is yet to come for dead.

    Where a node's every task costs Ansible a process, a worker gets its tests at once, and holds.
    """

    def start(node: Task) -> None:
        launcher.channel(node).start(messages.config(node))

    def hand_over(node: Task) -> None:
        launcher.channel(node).hand_over(messages.stage(node))

    def do_both(node: Task) -> None:
        launcher.channel(node).start_with(messages.config(node), messages.stage(node))

    for work in (start, hand_over) if launcher.traits.once else (do_both,):
        launcher.each(launcher.run.is_healthy, work)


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
