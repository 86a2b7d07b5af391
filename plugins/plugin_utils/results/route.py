"""Prove which way a test's data went, and fail one that went the wrong way."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from ...module_utils.facts.node import NodeFacts
from ...module_utils.logs.protocols import Protocol
from ..model.results import Route, TestResult

Kind = Literal["rdma", "tcp", "local"]
_RDMA = re.compile(r"(rc|dc|ud|srd|gga|ib)(_|$)")
# Shares of the payload: that the counted ports must show together, and each one alone.
_ACCOUNTED, _INVOLVED = 0.8, 0.1


@dataclass(frozen=True)
class Ports:
    """A node's ports, to their rates in Gbit/s."""

    network: str | None = None
    rdma: Mapping[str, float | None] = field(default_factory=dict)  # the active ones
    interfaces: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def of(cls, facts: NodeFacts) -> "Ports":
        active = (port for port in facts["stack"]["ports"] if port["state"] == "ACTIVE")
        rdma = {port["name"]: port["rate_gbit_s"] for port in active}
        return cls(facts["network"], rdma, facts["stack"]["interfaces"])

    def capacity(self, devices: Iterable[str]) -> float | None:
        rates = [self.rdma.get(name) or self.interfaces.get(name) for name in devices]
        return sum(filter(None, rates)) / 8 if rates and all(rates) else None

    def may_use_rdma(self, env: Mapping[str, str]) -> bool:
        """Unless the user has kept UCX from it."""
        transports, devices = env.get("UCX_TLS", "all"), env.get("UCX_NET_DEVICES", "all")
        names_rdma = any(map(_RDMA.match, re.split(r"[\\^,\s]+", transports)))
        if transports.startswith("^"):
            allowed = not {"ib", "rc"} & set(transports[1:].split(","))
        else:
            allowed = names_rdma or "all" in transports
        return bool(self.rdma) and allowed and not self.interfaces.keys() >= set(devices.split(","))


@dataclass(frozen=True)
class End:
    """One node's evidence."""

    ports: Ports = field(default_factory=Ports)
    traffic: Mapping[str, int] = field(default_factory=dict)  # bytes during the test, by port

    def carriers(self, kind: Kind, payload: int) -> list[str]:
        """The ports of this kind whose counters account for the payload."""
        moved = {
            name: count
            for name, count in self.traffic.items()
            if (name in self.ports.rdma) == (kind == "rdma") and count >= _INVOLVED * payload
        }
        # A bond, bridge or VLAN counts the bytes of the interface under it again.
        moved = {name: n for name, n in moved.items() if self.ports.capacity([name])} or moved
        return (
            list(moved) if kind != "local" and sum(moved.values()) >= _ACCOUNTED * payload else []
        )


def _kind(transports: Iterable[str]) -> Kind:
    names = list(transports)
    return "tcp" if "tcp" in names else "rdma" if any(map(_RDMA.match, names)) else "local"


def trace(
    test: TestResult, protocol: Protocol | None, ends: Mapping[str, End], payload: int
) -> None:
    """UCX's own word counts first. Counters also see other traffic, and some are hidden."""
    initiator = ends["initiator"]
    used: dict[str, list[str]] = {}
    if protocol:
        kind = _kind(transport for transport, _ in protocol.lanes)
        test.transport = "+".join(dict.fromkeys(transport for transport, _ in protocol.lanes))
        used["initiator"] = list(dict.fromkeys(device for _, device in protocol.lanes))
    else:
        candidates: tuple[Kind, ...] = ("rdma", "tcp")
        seen = [candidate for candidate in candidates if initiator.carriers(candidate, payload)]
        if len(seen) != 1:
            return
        kind = test.transport = seen[0]
    used = {role: used.get(role) or end.carriers(kind, payload) for role, end in ends.items()}
    test.devices.update({role: ",".join(names) for role, names in used.items() if names})
    capacities = [end.ports.capacity(used[role]) for role, end in ends.items()]
    crosses_wire = len({end.ports.network for end in ends.values()}) > 1
    on_gpu = "VRAM" in (test.initiator_seg_type, test.target_seg_type)
    test.route = Route(
        kind,
        "ucx" if protocol else "counters",
        staged=bool(on_gpu and protocol and protocol.staged),
        capacity_gb_s=min(filter(None, capacities), default=None) if crosses_wire else None,
    )


def check(test: TestResult, expects_rdma: bool, pinned: str | None) -> None:
    route = test.route
    if route is None:
        if expects_rdma:
            test.path_is_unproven = True
            test.doubt("RDMA is expected, but neither UCX nor the port counters show the path")
        return
    way = f"{test.transport} on {test.devices.get('initiator')}"
    over_nvlink = "cuda_ipc" in str(test.transport)
    if expects_rdma and route.kind != "rdma" and not over_nvlink:
        medium = "TCP" if route.kind == "tcp" else "shared host memory"
        test.fail(f"fell back to {medium} ({way}) where RDMA was expected")
    elif expects_rdma and route.staged:
        test.fail(f"fell back to copies through host memory ({way}) where RDMA was expected")
    elif pinned and route.evidence == "ucx" and test.devices["initiator"] != pinned:
        test.fail(f"wrong path: the data went over {way}, not over its rail's {pinned}")
