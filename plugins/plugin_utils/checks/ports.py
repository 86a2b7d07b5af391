"""Checks of a node's RDMA ports, against the same ports of the other nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ...module_utils.facts.rdma import Port
from ..model.checks import Check
from ..model.node import Node
from ..model.ports import is_open, line_rate
from ..model.text import listed

_CABLE_FIX = "check its cable and switch port, as with ibstat and mlxlink"


def _identity(port: Port) -> tuple[str, str | None, str]:
    """In a mixed fleet, one name can stand for different adapters."""
    return port["name"], port["board"], port["kind"]


def _state(port: Port) -> str:
    return f"{port['name']} ({'/'.join(filter(None, (port['state'], port['physical_state'])))})"


def _idle_members(port: Port) -> list[str]:
    return [
        f"{name} of {port['name']}" for name, rate in (port["members"] or {}).items() if not rate
    ]


def _rates(ports: Iterable[Port]) -> list[float]:
    return list(filter(None, map(line_rate, ports)))


def overview(node: Node) -> Iterator[Check]:
    active = [port for port in node.stack["ports"] if port["state"] == "ACTIVE"]
    closed = [port["name"] for port in node.active_ports if not is_open(port)]
    if active and not node.has_rdma:
        message = f"this worker can open none of {len(active)} active RDMA port(s)"
        fix = (
            "load ib_uverbs, and give access to /dev/infiniband; for a pod, see nixlops_pod_profile"
        )
        yield Check("rdma", "warn", message, fix)
    elif closed:
        message = f"this worker cannot open {listed(closed)}"
        yield Check("rdma", "warn", message, "give it access to their files in /dev/infiniband")
    elif node.active_ports:
        kinds = Counter(
            f"{rate:g} Gb/s {port['kind']}" if (rate := line_rate(port)) else port["kind"]
            for port in node.active_ports
        )
        yield Check("rdma", "pass", ", ".join(f"{n} x {kind}" for kind, n in kinds.items()))
    elif node.ports or node.has_gpus:
        message = "no active RDMA port, so transfers between nodes use TCP"
        yield Check("rdma", "warn", message, "load the NIC's driver, and bring its ports up")


def bonds(node: Node) -> Iterator[Check]:
    if bonded := [f"{port['name']} ({port['bond']})" for port in node.ports if port["bond"]]:
        fix = "use UCX, since GPUNETIO fails on a bond; then waive this"
        yield Check("port-bond", "warn", f"bonded: {listed(bonded)}", fix)
    elif node.ports:
        yield Check("port-bond", "pass", "no port is bonded")


class Peers:
    """For each port, a count of the same port on every node that has it."""

    def __init__(self, fleet: Sequence[Node]) -> None:
        self._present = Counter(_identity(port) for node in fleet for port in node.ports)
        self._active: dict[object, Counter[float | None]] = defaultdict(Counter)  # by rate
        for node in fleet:
            for port in node.active_ports:
                self._active[_identity(port)][line_rate(port)] += 1

    def _rates_elsewhere(self, port: Port) -> Counter[float]:
        others = self._active[_identity(port)] - Counter([line_rate(port)])
        return Counter({rate: count for rate, count in others.items() if rate})

    def down(self, node: Node) -> Iterator[Check]:
        """Unused ports are common, so one fails only if most other nodes use it."""
        failed: list[Port] = []
        unused: list[Port] = []
        for port in node.ports:
            if port["state"] != "ACTIVE":
                others = self._present[_identity(port)] - 1
                active = self._active[_identity(port)].total()
                (failed if active and 2 * active >= others else unused).append(port)
        if failed:
            message = f"down here, and active on other nodes: {listed(map(_state, failed))}"
            yield Check("port-down", "fail", message, _CABLE_FIX, faulty=True)
        elif down := [member for port in node.active_ports for member in _idle_members(port)]:
            message = f"a bond's member is down: {listed(down)}"
            yield Check("port-down", "fail", message, _CABLE_FIX, faulty=True)
        elif node.ports:
            yield Check("port-down", "pass", "no port is down that most other nodes use")
        if unused:
            message = f"down, here and on most nodes: {listed(map(_state, unused))}"
            yield Check("port-unused", "warn", message, f"if it is meant to be up, {_CABLE_FIX}")

    def rate(self, node: Node) -> Iterator[Check]:
        slow: list[str] = []
        doubtful: list[str] = []
        compute = [port for port in node.layout.compute_ports if port["state"] == "ACTIVE"]
        for port in node.active_ports:
            rate, peers = line_rate(port), self._rates_elsewhere(port)
            # A rail that is slow on every node shows only against the node's other rails.
            siblings = node.active_ports if not peers else compute if port in compute else []
            alike = _rates(other for other in siblings if other["board"] == port["board"])
            if rate and (faster := [other for other in {*peers, *alike} if other > rate]):
                evidence = f"{port['name']} at {rate:g} Gb/s against {max(faster):g}"
                outvoted = peers and 2 * sum(peers[other] for other in faster) >= peers.total()
                (slow if outvoted else doubtful).append(evidence)
        if slow:
            message = f"slower than on other nodes: {listed(slow)}"
            yield Check("port-rate", "fail", message, _CABLE_FIX, faulty=True)
        elif doubtful:
            message = f"slower than some ports like it: {listed(doubtful)}"
            yield Check("port-rate", "warn", message, _CABLE_FIX)
        elif _rates(node.active_ports):
            yield Check("port-rate", "pass", "no port is slower than its peers")
        elif node.active_ports:
            message = "not checked: /sys/class/infiniband is hidden, or gives no rates"
            yield Check("port-rate", "warn", message, "set nixlops_expected_gb_s")
