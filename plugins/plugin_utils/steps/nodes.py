"""The steps that run for every node, and what a failure of each means for the run."""

from collections.abc import Callable

from ...module_utils.errors import NixlopsError
from . import etcd, setup, worker
from .context import Step, Unreachable

Action = Callable[[Step], None]


def _recorded(action: Action, faulty: bool) -> Action:
    """A failure takes the node out and fails the verdict, while the others go on."""

    def run(step: Step) -> None:
        try:
            action(step)
        except NixlopsError as error:
            step.run.add_problem(step.node, str(error), faulty or isinstance(error, Unreachable))
            step.result["problem"] = str(error)

    return run


def _best_effort(action: Action) -> Action:
    """What stays behind is still noted in the run folder, for the next clean-up."""

    def run(step: Step) -> None:
        try:
            action(step)
        except NixlopsError as error:
            step.warn(f"Cannot clean up on {step.node}: {error}")

    return run


STEPS: dict[str, Action] = {
    "inspect": _recorded(setup.inspect, faulty=False),
    "install_probe": _recorded(setup.install_probe, faulty=False),
    "provide_etcd": etcd.provide_etcd,
    "start_worker": _recorded(worker.start_worker, faulty=False),
    "hand_over": _recorded(worker.hand_over, faulty=True),
    "follow": _recorded(worker.follow, faulty=True),
    "fetch": _recorded(worker.fetch, faulty=True),
    "remove_worker": _best_effort(worker.remove_worker),
    "remove_etcd": _best_effort(etcd.remove_etcd),
}
