"""Which of a node's RDMA ports carry its GPUs' traffic, and which GPU each of them serves."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from ...module_utils.facts import pcie
from ...module_utils.facts.gpus import GpuFacts
from ...module_utils.facts.rdma import Port
from ...module_utils.facts.smi import NEAR_TO_FAR
from ...module_utils.facts.stack import Stack
from .ports import is_open, line_rate, pcie_path

_Item = TypeVar("_Item")
_ON_SWITCH, _ON_SOCKET, _ACROSS_SOCKETS = map(NEAR_TO_FAR.index, ("PXB", "NODE", "SYS"))
# How much more a Gbit/s counts towards being the compute fabric.
_NEAR_WEIGHT, _NOT_ETHERNET_WEIGHT = 4, 2


class Distance(NamedTuple):
    level: int  # in NEAR_TO_FAR
    unshared: int  # minus the number of PCIe links that the two have in common
    crosses_numa: bool | None

    @property
    def is_near(self) -> bool:
        return self.level <= _ON_SWITCH

    @property
    def crosses_sockets(self) -> bool:
        """Grace shows every NIC as SYS, also that of the GPU's own socket."""
        return self.level == _ACROSS_SOCKETS and self.crosses_numa is not False

    @property
    def order(self) -> tuple[int, int, bool]:
        return self.level, self.unshared, bool(self.crosses_numa)


def place(port: Port) -> tuple[str, str]:
    """Equal on machines of one design, whatever they have named the port."""
    return port.get("address") or port["device"], port["name"].rpartition(":")[2]


def _grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _spread(number: int, count: int, among: Sequence[_Item]) -> _Item:
    """For one of `count` in a row: neighbours get neighbours."""
    return among[number * len(among) // count]


def _is_management(port: Port) -> bool:
    return bool(port.get("has_default_route")) and port["kind"] == "RoCE"


def _own_ports(stack: Stack) -> list[Port]:
    """A container has what it was given. Virtual functions count only if they are all."""
    opened = list(filter(is_open, stack["ports"]))
    is_given = stack.get("in_container") or all(port.get("virtual_function") for port in opened)
    ports = opened if opened and is_given else stack["ports"]
    return [port for port in ports if not port.get("virtual_function")] or ports


class Layout:
    def __init__(self, gpus: GpuFacts, stack: Stack, has_spare_ports: bool = False) -> None:
        """With `has_spare_ports`, a port that is down is meant to be."""
        self._stack = stack
        self.uuids = [gpu["uuid"] for gpu in gpus["devices"]]
        self.gpus = range(len(self.uuids))
        self.ports = [p for p in _own_ports(stack) if p["state"] != "DOWN" or not has_spare_ports]
        self._distances: dict[str, list[Distance]] = {}

    @cached_property
    def _gpu_places(self) -> list[tuple[set[str], int | None]]:
        buses = {gpu["uuid"]: gpu["bus_id"] or "" for gpu in self._stack["gpu_details"]}
        numa = {gpu["address"]: gpu.get("numa_node") for gpu in self._stack.get("pci_gpus", ())}
        links = self._stack.get("pcie", {})
        addresses = (buses.get(uuid, "") for uuid in self.uuids)
        return [(set(pcie_path(links, pcie.card(bus))), numa.get(bus)) for bus in addresses]

    def _distance(self, gpu: int, port: Port) -> Distance:
        """By nvidia-smi's table, and by the PCI bus for what that lacks, such as EFA."""
        path, numa = self._gpu_places[gpu]
        shared = len(path.intersection(pcie_path(self._stack.get("pcie", {}), port.get("card"))))
        crosses = None if None in (numa, port.get("numa_node")) else numa != port["numa_node"]
        link = self._stack["topology"]["links"].get(f"GPU{gpu}", {}).get(port["device"])
        if link in NEAR_TO_FAR:
            return Distance(NEAR_TO_FAR.index(link), 0, crosses)
        level = _ON_SWITCH if shared else _ACROSS_SOCKETS if crosses else _ON_SOCKET
        return Distance(level, -shared, crosses)

    def distances(self, port: Port) -> list[Distance]:
        """To each GPU."""
        if port["name"] not in self._distances:
            self._distances[port["name"]] = [self._distance(gpu, port) for gpu in self.gpus]
        return self._distances[port["name"]]

    def _is_near(self, port: Port) -> bool:
        return any(distance.is_near for distance in self.distances(port))

    def nearest_gpus(self, port: Port) -> tuple[int, ...]:
        orders = [distance.order for distance in self.distances(port)]
        return tuple(gpu for gpu in self.gpus if orders[gpu] == min(orders))

    def nearest_ports(self, gpu: int, among: Sequence[Port]) -> list[Port]:
        orders = [self.distances(port)[gpu].order for port in among]
        return [port for port, order in zip(among, orders, strict=True) if order == min(orders)]

    def _candidates(self, cabled: list[Port]) -> list[Port]:
        """Where the whole fabric is down, a storage or management port does not stand in for it."""
        in_use = {port.get("card") for port in cabled}
        dark = [p for p in self.ports if p["state"] == "DOWN" and p.get("card") not in in_use]
        others = [port for port in cabled if not _is_management(port)]
        if any(map(self._is_near, others)):
            return others
        return list(filter(self._is_near, dark)) or others or dark or cabled

    def _weight(self, ports: list[Port]) -> float:
        return sum(
            (line_rate(port) or 1)
            * (_NEAR_WEIGHT if self._is_near(port) else 1)
            * (1 if port.get("kind") == "RoCE" else _NOT_ETHERNET_WEIGHT)
            for port in ports
        )

    def _for_short_gpus(self, core: list[Port], cabled: list[Port]) -> Iterable[Port]:
        """A card of another model, or one in a far slot, may serve a GPU that lacks a port."""
        served = Counter(g for p in core for g in self.gpus if self.distances(p)[g].is_near)
        usual = max(served.values())
        others = (p for p in cabled if p not in core and p.get("kind") == core[0].get("kind"))
        for port in sorted(others, key=lambda port: not self._is_near(port)):
            is_alike = port.get("board") == core[0].get("board")
            short = [gpu for gpu in self.nearest_gpus(port) if served[gpu] < usual]
            if short and self._is_near(port) + is_alike > _is_management(port):
                served.update(short if self._is_near(port) else short[:1])
                yield port

    def _design(self, port: Port) -> Hashable:
        """An uncabled second port of a card differs in this from the first."""
        address, number = place(port)
        function = address.partition(".")[2]
        return port.get("kind"), port.get("board"), function, number, self._is_near(port)

    def _with_down(self, ports: list[Port]) -> list[Port]:
        designs = set(map(self._design, ports))
        down = (port for port in self.ports if port["state"] == "DOWN" and port not in ports)
        return [*ports, *(port for port in down if self._design(port) in designs)]

    def _within_reach(self, ports: list[Port]) -> list[Port]:
        """For a pod or job with only some GPUs: the other socket's ports serve the other GPUs."""
        if not 0 < len(self.gpus) < len(self._stack.get("pci_gpus", ())):
            return ports
        own = [p for p in ports if not all(way.crosses_sockets for way in self.distances(p))]
        return own or ports

    @cached_property
    def compute_ports(self) -> list[Port]:
        """The model of NIC that has most to offer the GPUs, with its ports that are down."""
        cabled = [port for port in self.ports if port["state"] != "DOWN"]
        if not (candidates := self._candidates(cabled)):
            return []
        models = _grouped(candidates, lambda port: (port.get("kind"), port.get("board")))
        model = max(models, key=self._weight)
        if core := self._with_down(list(filter(self._is_near, model))):
            return sorted([*core, *self._for_short_gpus(core, cabled)], key=place)
        kind, top = model[0].get("kind"), max(line_rate(port) or 0 for port in model)
        rivals = (p for p in candidates if p not in model and p.get("kind") == kind)
        as_fast = (port for port in rivals if (line_rate(port) or 0) >= top)
        return sorted(self._within_reach(self._with_down([*model, *as_fast])), key=place)

    def pairs(self, ports: Sequence[Port]) -> list[tuple[int | None, Port]]:
        """Every port with a GPU, and every GPU with a port."""
        if not (self.gpus and ports):
            return [(None, port) for port in ports]
        found: list[tuple[int, Port]] = []
        served: set[int] = set()
        for group in _grouped(sorted(ports, key=self._is_near, reverse=True), self.nearest_gpus):
            nearest = self.nearest_gpus(group[0])
            takers = [gpu for gpu in nearest if gpu not in served] or nearest
            found += [(_spread(n, len(group), takers), port) for n, port in enumerate(group)]
            served = {gpu for gpu, _ in found}
        near = {gpu: self.nearest_ports(gpu, ports) for gpu in self.gpus}
        for gpus in _grouped(self.gpus, lambda gpu: tuple(map(place, near[gpu]))):
            unserved = ((number, gpu) for number, gpu in enumerate(gpus) if gpu not in served)
            found += [(gpu, _spread(number, len(gpus), near[gpu])) for number, gpu in unserved]
        return [*sorted(found, key=lambda pair: (pair[0], place(pair[1])))]
