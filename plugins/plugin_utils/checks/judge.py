"""Apply every check to a fleet. A check that does not apply to a node says nothing of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..model.checks import Check, with_levels
from ..model.node import Node
from . import cliques, gpus, nvlink, pcie, ports, system
from . import fleet as comparisons

NodeCheck = Callable[[Node], Iterable[Check]]
# These depend on the worker's own process and image.
_OF_WORKER: Sequence[NodeCheck] = (gpus.cuda, system.memlock)
_REPAIRED = "none; the toolkit phase repairs it"


def _of_host(fleet: Sequence[Node]) -> Sequence[NodeCheck]:
    peers = ports.Peers(fleet)
    return (
        *(gpus.driver, gpus.lost, gpus.count, gpus.recovery, gpus.mig),
        *(
            gpus.fabric_manager,
            nvlink.Peers(fleet).links,
            cliques.Peers(fleet).clique,
            cliques.imex,
        ),
        *(ports.overview, peers.down, peers.rate, ports.bonds),
        *(system.gpudirect, system.gpu_nic, pcie.Peers(fleet).links, system.acs, system.iommu),
        *(system.toolkit, system.cdi_specs, system.disk),
    )


def leveled(node: Node, checks: Iterable[Check]) -> list[Check]:
    own = with_levels((replace(check, node=node.name) for check in checks), node.expected["levels"])
    repairs = [] if node.stack["toolkit"]["operator"] else node.expected["repairs"]
    return [
        replace(check, level="warn", fix=_REPAIRED)
        if check.id in repairs and check.level in ("warn", "fail")
        else check
        for check in own
    ]


def _each(fleet: Sequence[Node], node_checks: Sequence[NodeCheck]) -> list[Check]:
    return [
        found for node in fleet for check in node_checks for found in leveled(node, check(node))
    ]


def hosts(fleet: Sequence[Node]) -> list[Check]:
    by_name = {node.name: node for node in fleet}
    found = _each(fleet, _of_host(fleet))
    for compare in (comparisons.gpus, comparisons.ports, comparisons.driver, comparisons.firmware):
        for check in compare(fleet):
            found += leveled(by_name[str(check.node)], [check])
    return found


def workers(fleet: Sequence[Node]) -> list[Check]:
    return _each(fleet, _OF_WORKER)


def containers(fleet: Sequence[Node]) -> list[Check]:
    """Where the hosts themselves have been judged before."""
    return _each(fleet, [lambda node: gpus.fault(node.gpus), cliques.imex, *_OF_WORKER])
