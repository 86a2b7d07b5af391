"""Which of a node's rails run at once: those that a healthy node can serve without loss."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...module_utils.contract.patterns import PATTERNS
from ...module_utils.contract.schedule import (
    Case,
    Plan,
    PlanNode,
    Rail,
    has_rail,
    ports_of,
    rail_count,
)
from ...module_utils.contract.workload import ENGINE_BYTES, MEMORY_SHARE
from ..model.records import Inspection
from ..results.capacity import Ports
from ..settings.groups import Settings

_Needs = Counter[Hashable]  # what a rail takes of each thing that a node has; all of it is 1
_WHOLE = 1000  # in which needs are counted
_ETCD_PORTS = 2


@dataclass(frozen=True)
class _Host:
    node: PlanNode
    inspection: Inspection
    ports: Ports
    memory_bytes: float
    tcp_ports: int | None  # of nixlops_port_range

    def _keeps_to(self, rail: Rail, case: Case) -> bool:
        """Whether the data can cross no other NIC than the rail's."""
        options, rate = case["effective"], self.inspection["fabric"]["expected_gb_s"]
        if options["backend"] == "UCX" and rail["nic"]:
            # Nothing says which ports lie under a bond or a VLAN, unless the user knows its rate.
            return bool(
                rate or rail["nic"] in self.ports.rdma or self.ports.capacity([rail["nic"]])
            )
        provider = (self.inspection["environment"]["env"] | case["env"]).get("FI_PROVIDER")
        on_gpus = options["initiator_seg_type"] == options["target_seg_type"] == "VRAM"
        return (
            (options["backend"], provider) == ("LIBFABRIC", "efa") and on_gpus and "ports" in rail
        )

    def _pcie(self, rail: Rail, case: Case, both_ways: bool) -> Iterator[tuple[Hashable, float]]:
        """At the rate that the rail is expected to reach alone."""
        shares = {name: 1 / len(ports_of(rail)) for name in ports_of(rail)}
        for memory in {case["effective"][f"{role}_seg_type"] for role in case["roles"]}:
            gpu = rail["gpu"] or "" if memory == "VRAM" else None
            given = self.inspection["fabric"]["expected_gb_s"]
            limits = (given or self.ports.wire_limit(shares), self.ports.pcie_limit(shares, gpu))
            gb_s = min(filter(None, limits), default=0)
            for (card, is_of_nic), load in self.ports.pcie_loads(shares, gpu).items():
                yield ("PCIe", memory, card, is_of_nic or both_ways), gb_s * load

    def _memory(self, case: Case) -> float:
        options = case["effective"]
        on_host = "DRAM" in (options["initiator_seg_type"], options["target_seg_type"])
        buffer: int = options["total_buffer_size"] if on_host else 0
        # Half the allowance, so that what a pod has requested holds the worker too.
        return buffer / MEMORY_SHARE + ENGINE_BYTES[any(case["gpus"].values())] / 2

    def needs(self, number: int, case: Case, flows: int) -> _Needs:
        """`flows` is how many processes the rail has at once."""
        if not has_rail(self.node, number) or self.node["gpus"] < min(case["gpus"].values()):
            return Counter()
        rail = self.node["rails"][number]
        needs: dict[Hashable, float] = {"memory": flows * self._memory(case) / self.memory_bytes}
        if self.tcp_ports is not None:
            needs["TCP ports"] = 1 / max(1, self.tcp_ports)
        if rail["gpu"]:
            needs["GPU", rail["gpu"]] = 1
        if not case.get("within_clique"):
            needs["NICs"] = 1 / _WHOLE if self._keeps_to(rail, case) else 1
            needs |= {("NIC", name): 1 for name in ports_of(rail)}
            needs |= self._pcie(rail, case, both_ways=flows > 1)
        return Counter({what: max(1, int(share * _WHOLE)) for what, share in needs.items()})


def _hosts(plan: Plan, settings: Settings, inspections: Mapping[str, Inspection]) -> list[_Host]:
    facts = {node["name"]: inspections[node["name"]]["facts"] for node in plan["nodes"]}
    on_machine = Counter(own["machine"] for own in facts.values())
    in_network = Counter(own["network"] for own in facts.values())
    span = settings.network.port_range
    hosts = []
    for node in plan["nodes"]:
        own = facts[node["name"]]
        memory = max(1, own["memory_bytes"]) / on_machine[own["machine"]]
        ports = (
            (span[1] - span[0] + 1 - _ETCD_PORTS) // in_network[own["network"]] if span else None
        )
        hosts.append(_Host(node, inspections[node["name"]], Ports.of(own), memory, ports))
    return hosts


def _fits(needs: _Needs, taken: _Needs) -> bool:
    return all(taken[what] + amount <= _WHOLE for what, amount in needs.items() if what in taken)


def _groups(hosts: Sequence[_Host], rails: int, case: Case, flows: int) -> list[list[int]]:
    """Each rail joins the first group that has room for it on every node."""
    groups: list[tuple[list[int], list[_Needs]]] = []
    for rail in range(rails):
        needs = [host.needs(rail, case, flows) for host in hosts]
        for members, taken in groups:
            if all(map(_fits, needs, taken)):
                members.append(rail)
                for own, more in zip(taken, needs, strict=True):
                    own.update(more)
                break
        else:
            groups.append(([rail], needs))
    return [members for members, _ in groups]


def add(plan: Plan, settings: Settings, inspections: Mapping[str, Inspection]) -> None:
    rails = rail_count(plan)
    if rails < 2 or not settings.load.rails_at_once:
        return
    hosts = _hosts(plan, settings, inspections)
    for case in plan["cases"]:
        if "target" in case["roles"] and "spans" not in case:
            case["together"] = _groups(hosts, rails, case, flows=1)
    if load := plan.get("load"):
        flows = max(PATTERNS[pattern].most_flows for pattern in load["patterns"])
        load["case"]["together"] = _groups(hosts, rails, load["case"], flows)
