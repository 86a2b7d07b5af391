"""Prove which way a test's data went, and fail one that went the wrong way."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...module_utils.logs.protocols import Protocol
from ..model.ports import PCIE_PAYLOAD, RDMA_TRANSPORT
from ..model.results import Route, TestResult
from .capacity import Ports, Shares

Kind = Literal["rdma", "tcp", "local"]
_KINDS = ("tcp", "local", "rdma")  # from the least wanted
# Shares of the payload: that the counted ports must show together, and each one alone.
_ACCOUNTED, _INVOLVED = 0.8, 0.1


def _shares(amounts: Mapping[str, float]) -> Shares:
    total = sum(amounts.values()) or 1
    return {name: amount / total for name, amount in amounts.items()}


@dataclass(slots=True)
class End:
    """One node's evidence."""

    ports: Ports = field(default_factory=Ports)
    traffic: Mapping[str, int] = field(default_factory=dict)  # bytes during the test, by port
    gpu: str | None = None  # as `Ports.pcie_limit` takes it
    bound: Sequence[str] = ()  # the ports that its process can use, if the plan has fixed them

    def carriers(self, kind: Kind, payload: int) -> Shares:
        """The ports of this kind whose counters account for the payload."""
        if kind == "local" or not self.traffic:
            return {}
        moved = {
            n: count
            for n, count in self.traffic.items()
            if (n in self.ports.rdma) == (kind == "rdma")
        }
        # libfabric may stripe over so many ports that each has little.
        least = min(_INVOLVED * payload, max(moved.values(), default=0) / 2)
        moved = {name: count for name, count in moved.items() if count >= least}
        # A bond, bridge or VLAN counts the bytes of the interface under it again.
        moved = {name: n for name, n in moved.items() if self.ports.capacity([name])} or moved
        return _shares(moved) if sum(moved.values()) >= _ACCOUNTED * payload else {}

    def used(self, kind: Kind, payload: int) -> Shares:
        """A port that was to carry data counts, even if its counters are hidden or it sat idle."""
        counted = self.carriers(kind, payload)
        if kind == "rdma" and (len(self.bound) == 1 or len(self.bound) > len(counted)):
            return _shares(dict.fromkeys(self.bound, 1))
        return counted


def _kind(transports: Iterable[str]) -> Kind:
    names = list(transports)
    return "tcp" if "tcp" in names else "rdma" if any(map(RDMA_TRANSPORT.match, names)) else "local"


@dataclass(slots=True)
class Way:
    """Of the data between two ranks."""

    kind: Kind
    evidence: Literal["ucx", "counters", "provider"]
    transports: Sequence[str]
    staged: bool
    ends: Mapping[str, End]  # by role, as `used` is
    used: Mapping[str, Shares]


def find(protocol: Protocol | None, ends: Mapping[str, End], payload: int) -> Way | None:
    """UCX's own word counts first. Counters also see other traffic, and some are hidden."""
    initiator = ends["initiator"]
    evidence: Literal["ucx", "counters", "provider"] = "ucx"
    if protocol:
        kind = _kind(transport for transport, _ in protocol.lanes)
    else:
        candidates: tuple[Kind, ...] = ("rdma", "tcp")
        seen = [candidate for candidate in candidates if initiator.carriers(candidate, payload)]
        if len(seen) == 1:
            kind, evidence = seen[0], "counters"
        elif initiator.bound and initiator.ports.efa.issuperset(initiator.bound):
            kind, evidence = "rdma", "provider"
        else:
            return None
    used = {role: end.used(kind, payload) for role, end in ends.items()}
    if not protocol:
        return Way(kind, evidence, [kind], False, ends, used)
    used["initiator"] = _shares(dict(protocol.shares))
    transports = [transport for transport, _ in protocol.lanes]
    return Way(kind, evidence, transports, protocol.staged, ends, used)


def _rates(ways: Sequence[Way], role: str, peak: float) -> tuple[float | None, float | None]:
    """What this end's ports carry at most, and what it should reach. Each way has an equal part."""
    if not all(way.used[role] for way in ways):
        return None, None
    ports = ways[0].ends[role].ports
    shares: dict[str, float] = defaultdict(float)
    loads: dict[object, float] = defaultdict(float)
    for way in ways:
        own = {name: share / len(ways) for name, share in way.used[role].items()}
        for name, share in own.items():
            shares[name] += share
        for link, load in ports.pcie_loads(own, way.ends[role].gpu).items():
            loads[link] += load
    capacity, limit = ports.capacity(shares), ports.wire_limit(shares)
    if not (capacity and limit):
        return None, None
    if peak > capacity and ports.efa.issuperset(shares):
        return None, None  # older drivers report 100 Gb/s for every EFA
    # A figure above a PCIe link's raw rate shows that the data has another way, as on GB300.
    pcie = 1 / max(loads.values()) if loads else None
    return capacity, min(limit, pcie) if pcie and peak <= pcie / PCIE_PAYLOAD else limit


def note(test: TestResult, found: Sequence[Way | None]) -> None:
    """The route of ranks that ran at once is that of the worst, and their rates add up."""
    ways = list(filter(None, found))
    if len(ways) < len(found):
        test.route = None
        return
    worst = min(ways, key=lambda way: (_KINDS.index(way.kind), way.evidence == "ucx"))
    test.transport = "+".join(dict.fromkeys(name for way in ways for name in way.transports))
    test.devices.update({role: ",".join(names) for role, names in worst.used.items() if names})
    peak = max((row.bandwidth_gb_s or 0 for row in test.rows), default=0)
    crosses_wire = len({end.ports.network for end in worst.ends.values()}) > 1
    rates = [_rates(ways, role, peak) for role in worst.ends if crosses_wire]
    on_gpu = "VRAM" in (test.initiator_seg_type, test.target_seg_type)
    test.route = Route(
        worst.kind,
        worst.evidence,
        staged=on_gpu and any(way.staged for way in ways),
        capacity_gb_s=min((capacity for capacity, _ in rates if capacity), default=None),
        limit_gb_s=min((limit for _, limit in rates if limit), default=None),
    )


def _check_nvlink(test: TestResult) -> None:
    route = test.route
    if route is None:
        test.fail("nothing shows that the data crossed NVLink")
    elif test.transport != "cuda_ipc" or route.staged:
        medium = {"rdma": "the NIC", "tcp": "TCP", "local": "host memory"}[route.kind]
        way = f"{test.transport} on {test.devices.get('initiator')}"
        # As its error, so that the same on most nodes counts as a mistake in the set-up.
        test.error = f"fell back from NVLink to {medium} ({way})"
        test.fail(test.error)
    else:
        test.devices["target"] = test.devices["initiator"]  # not the NIC of its rail


def check(
    test: TestResult, expects_rdma: bool, pinned: str | None, over_nvlink: bool = False
) -> None:
    if over_nvlink:
        _check_nvlink(test)
        return
    route = test.route
    if route is None:
        if expects_rdma:
            test.path_is_unproven = True
            test.doubt("RDMA is expected, but neither UCX nor the port counters show the path")
        return
    way = f"{test.transport} on {test.devices.get('initiator')}"
    if expects_rdma and route.kind != "rdma" and "cuda_ipc" not in str(test.transport):
        medium = "TCP" if route.kind == "tcp" else "shared host memory"
        test.fail(f"fell back to {medium} ({way}) where RDMA was expected")
    elif expects_rdma and route.staged:
        test.fail(f"fell back to copies through host memory ({way}) where RDMA was expected")
    elif pinned and route.evidence == "ucx" and test.devices["initiator"] != pinned:
        test.fail(f"wrong path: the data went over {way}, not over its rail's {pinned}")
