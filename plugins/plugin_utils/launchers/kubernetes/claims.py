"""Settle what each node's pod claims, once preflight has chosen the nodes."""

from collections.abc import Iterator, Sequence

from ....module_utils.errors import about
from ...kube import fabric, nodes
from ...kube.demand import Demand
from ...kube.manifests import Object, name_of
from ...model.checks import Check
from ...model.text import listed
from ...workers import inspection
from . import cliques, profile
from .session import Session


def _check_variables(session: Session) -> None:
    for name in session.run.info["nodes"]:
        own = session.task.on(name)
        with about(name):
            inspection.check_settings(own)
            session.demand.check_same(Demand(own.settings))


def _of_unread_nodes(session: Session, rdma_resources: Sequence[str]) -> Iterator[Check]:
    names = session.state["nodes"] or [session.task.node]
    each = (session.demand.uncounted(session.stated(name), rdma_resources) for name in names)
    if unknown := next(filter(None, each), None):
        message = f"a pod must claim all {listed(unknown)} for its rails, and the count is unknown"
        fix = "give it in nixlops_pod_resources, or set nixlops_rails=none to test one"
        yield Check("resources", "fail", message, fix)


def settle(session: Session, chosen: Sequence[Object]) -> list[Check]:
    """Fills in the session's state. `chosen` is empty if the nodes cannot be read."""
    state = session.state
    state["profile"], found = profile.settle(session.task, chosen)
    _check_variables(session)
    rdma_resources = fabric.rdma_resources(chosen, session.options)
    state["rdma_resource"] = next(iter(rdma_resources), None)
    state["devices"] = {
        name_of(node): session.demand.all_devices(node["status"]["allocatable"], rdma_resources)
        for node in chosen
    }
    state["shared_gpus"] = [name_of(node) for node in chosen if nodes.shares_gpus(node)]
    found += cliques.settle(session, chosen)
    return found if chosen else [*found, *_of_unread_nodes(session, rdma_resources)]
