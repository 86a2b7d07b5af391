"""The steps that act on nodes, under each launcher, and what a failure of each means."""

from collections.abc import Callable
from types import ModuleType

from ...module_utils.errors import NixlopsError
from ..lab.kind import steps as kind
from ..launchers import docker
from ..launchers import host as worker
from ..launchers.slurm import launcher as slurm
from ..launchers.slurm import preflight as slurm_preflight
from ..settings.groups import SCHEDULERS
from ..task.task import Step
from ..workers import etcd, setup
from . import kubernetes
from .stopping import halt

Action = Callable[[Step], None]


def _recorded(action: Action) -> Action:
    """A failure takes the node out and fails the verdict, while the others go on."""

    def run(step: Step) -> None:
        try:
            action(step)
        except NixlopsError as error:
            step.run.add_problem(step.node, str(error))
            step.result["problem"] = str(error)

    return run


def _if_healthy(action: Action) -> Action:
    def run(step: Step) -> None:
        if not step.check_mode and not step.run.problems(step.node):
            _recorded(action)(step)

    return run


def _halting(action: Action) -> Action:
    def run(step: Step) -> None:
        try:
            action(step)
        except NixlopsError as error:
            halt(step, error)

    return run


def _best_effort(action: Action) -> Action:
    """What stays behind is still noted in the run folder, for the next clean-up."""

    def run(step: Step) -> None:
        try:
            action(step)
        except NixlopsError as error:
            place = "the cluster" if step.run.launcher in SCHEDULERS else step.node
            step.warn(f"Cannot clean up on {place}: {error}")

    return run


def _on_hosts(launcher: ModuleType) -> dict[str, Action]:
    return {
        "provide_etcd": _halting(etcd.provide_etcd),
        "start_worker": _if_healthy(launcher.start_worker),
        "hand_over": _if_healthy(launcher.hand_over),
        "follow": _if_healthy(launcher.fetch),
        "fetch": _recorded(launcher.fetch),
        "retest": launcher.retest,
        "remove_worker": _best_effort(launcher.remove_worker),
        "remove_etcd": _best_effort(etcd.remove_etcd),
    }


_DEPLOYING = (
    "install_probe",
    "start_container",
    "provide_etcd",
    "start_worker",
    "hand_over",
    "follow",
)
_LAUNCHERS: dict[str, dict[str, Action]] = {
    "host": {
        "inspect": _recorded(setup.inspect),
        "install_probe": _if_healthy(setup.install_probe),
        **_on_hosts(worker),
    },
    "docker": {
        "inspect": _recorded(docker.inspect),
        "start_container": _if_healthy(docker.start_container),
        **_on_hosts(docker),
    },
    "kubernetes": {
        "inspect": _halting(kubernetes.inspect),
        **{name: _halting(kubernetes.launcher_step(name)) for name in _DEPLOYING[1:]},
        "fetch": kubernetes.launcher_step("fetch"),
        "retest": kubernetes.launcher_step("retest"),
        "remove_worker": _best_effort(kubernetes.launcher_step("remove_worker")),
    },
    "slurm": {
        "inspect": _halting(slurm_preflight.inspect),
        **{name: _halting(slurm.step(name)) for name in (*_DEPLOYING, "retest")},
        "fetch": _halting(slurm.step("follow")),
        "remove_worker": _best_effort(slurm.step("remove_worker")),
        "remove_etcd": _best_effort(slurm.step("release")),
    },
}


def _by_launcher(name: str) -> Action:
    def run(step: Step) -> None:
        action = _LAUNCHERS[step.run.launcher].get(name)
        if name == "fetch" and step.run.info.get("handing_over"):
            return  # workers would wait for tests, or for peers, that never come
        if action and (name not in _DEPLOYING or step.deploys):
            action(step)

    return run


_NAMES = ("inspect", *_DEPLOYING, "fetch", "remove_worker", "remove_etcd", "retest")
STEPS = {**{name: _by_launcher(name) for name in _NAMES}, "provide_kind": kind.provide_cluster}
