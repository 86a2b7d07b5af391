"""The nodes' rails: the GPU and NIC to which each test's process is pinned."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ...module_utils.contract.schedule import Rail
from ...module_utils.errors import NixlopsError
from ...module_utils.facts.rdma import Port
from ..model.layout import place
from ..model.ports import is_open, is_usable
from ..model.text import suggestion
from ..settings.rails import AUTO
from .fabric import NodeFabric

_Pairs = Sequence[tuple[int | None, Port]]


def _rail(node: NodeFabric, gpu: int | None, nic: str | None) -> Rail:
    cpus = node.facts["stack"]["topology"]["affinity"].get(f"GPU{gpu}", {}).get("cpus")
    return Rail(gpu=None if gpu is None else node.layout.uuids[gpu], nic=nic, cpus=cpus)


def _on_ports(node: NodeFabric, gpu: int | None, ports: Sequence[Port | None]) -> Rail:
    """One port, or on EFA all those of the GPU, among which libfabric stripes by itself."""
    present = [port for port in ports if port and is_usable(port)]
    if len(present) < len(ports):
        return {**_rail(node, gpu, None), "missing": True}
    if present[0].get("kind") != "EFA":
        return _rail(node, gpu, present[0]["name"])
    # A job may hold only some of the GPUs that share these ports.
    on_bus = len(node.facts["stack"]["pci_gpus"]) or len(node.layout.gpus) or 1
    share = max(1, len(node.ports) // on_bus)
    return {**_rail(node, gpu, None), "ports": [port["name"] for port in present[:share]]}


class _Listed:
    """Rails as the user has named them."""

    def __init__(self, node: NodeFabric) -> None:
        self._node, self._ports = node, node.facts["stack"]["ports"]
        self._uses: Counter[object] = Counter()

    def _least_used(self, candidates: Iterable[Any]) -> Any:
        """Two GPUs often share a switch with two NICs, and each should get one."""
        chosen = min(candidates, key=self._uses.__getitem__, default=None)
        self._uses.update([chosen])
        return chosen

    def _port(self, name: str) -> Port:
        named = [port for port in self._ports if name in (port["name"], port["device"])]
        if usable := next(filter(is_usable, named), None):
            return usable
        if named:
            state = "is down" if is_open(named[0]) else "the worker cannot open"
            raise NixlopsError(f"nixlops_rails names {name}, which {state}")
        known = [*self._node.facts["stack"]["interfaces"], *(p["name"] for p in self._ports)]
        hint = suggestion(name, known)
        raise NixlopsError(f"nixlops_rails names {name}, which this node lacks{hint}")

    def rail(self, gpu: int | None, nic: str | None) -> Rail:
        node, layout = self._node, self._node.layout
        if gpu is not None and gpu not in layout.gpus:
            raise NixlopsError(
                f"nixlops_rails names GPU {gpu}, and the node has {len(layout.gpus)}"
            )
        near: Sequence[int] = layout.gpus
        if nic is None:
            assert gpu is not None
            ports = layout.nearest_ports(gpu, list(filter(is_usable, layout.compute_ports)))
            if ports and node.is_efa:
                return _on_ports(node, gpu, ports)
            nic = self._least_used(port["name"] for port in ports)
        elif nic not in node.facts["stack"]["interfaces"]:
            port = self._port(nic)
            nic, near = port["name"], layout.nearest_gpus(port)
        return _rail(node, self._least_used(near) if gpu is None else gpu, nic)


def _ports(node: NodeFabric) -> list[Port]:
    return node.ports if node.wanted == AUTO else node.layout.compute_ports


def _from_pairs(node: NodeFabric, pairs: _Pairs) -> list[Rail]:
    """`pairs` may be those of another node of the same design."""
    own = {place(port): port for port in node.facts["stack"]["ports"]}
    groups: dict[object, tuple[int | None, list[Port | None]]] = {}
    for number, (gpu, port) in enumerate(pairs):
        key = gpu if port.get("kind") == "EFA" else (number,)
        groups.setdefault(key, (gpu, []))[1].append(own.get(place(port)))
    return [_on_ports(node, gpu, ports) for gpu, ports in groups.values()]


def _all(nodes: Sequence[NodeFabric]) -> Iterable[list[Rail]]:
    """For nodes with the same GPUs. One that lacks a port keeps its other rails in their places."""

    def places(node: NodeFabric) -> set[tuple[str, str]]:
        return set(map(place, node.layout.ports))

    def choice(node: NodeFabric) -> object:
        """A pod or job may hold other GPUs on each node."""
        return [gpu["bus_id"] for gpu in node.facts["stack"]["gpu_details"]], node.named_devices

    fullest = max(nodes, key=lambda node: (len(node.layout.ports), len(_ports(node))))
    pairs, known = fullest.layout.pairs(_ports(fullest)), places(fullest)
    usual = _from_pairs(fullest, pairs)
    for node in nodes:
        if node.layout.gpus and places(node) <= known and choice(node) == choice(fullest):
            yield _from_pairs(node, pairs)
            continue
        rails = _from_pairs(node, node.layout.pairs(_ports(node)))
        if node.layout.gpus and len(_ports(node)) < len(_ports(fullest)) and not node.named_devices:
            lacking = max(1, len(usual) - len(rails))
            rails += [_on_ports(node, None, [None]) for _ in range(lacking)]
        yield rails


def _is_automatic(nodes: Mapping[str, NodeFabric]) -> bool:
    """Whether `auto` means all rails. Not where the user has kept a node from its GPUs or ports."""
    automatic = [node for node in nodes.values() if node.wanted == AUTO]
    if len(nodes) < 2 or any(node.names_gpus or not node.wants_rdma for node in automatic):
        return False
    # EFA has no rails but those of its GPUs.
    return any(node.usable and (node.layout.gpus or not node.is_efa) for node in automatic)


def _of_node(node: NodeFabric, found: list[Rail] | None, has_ports: bool) -> list[Rail]:
    if isinstance(node.wanted, list):
        listed = _Listed(node)
        return [listed.rail(rail.get("gpu"), rail.get("nic")) for rail in node.wanted]
    if found is None:
        raise NixlopsError("nixlops_rails is set for other nodes, but not for this one")
    if not all(rail.get("missing") for rail in found):
        return found
    if has_ports:
        raise NixlopsError(node.lack())
    if not node.layout.gpus:
        raise NixlopsError(
            "nixlops_rails is all, but it has no GPU and no RDMA port; list its NICs"
        )
    return [_rail(node, gpu, None) for gpu in node.layout.gpus]


def of_nodes(
    nodes: Mapping[str, NodeFabric], exclude: Callable[[str, str], None]
) -> dict[str, list[Rail]]:
    """Empty for a run without rails. Takes out the nodes whose rails cannot be had."""
    for_all = ("all", AUTO) if _is_automatic(nodes) else ("all",)
    by_gpus: dict[object, dict[str, NodeFabric]] = {}
    for name, node in nodes.items():
        if node.wanted in for_all:
            models = tuple(gpu["name"] for gpu in node.facts["gpus"]["devices"])
            by_gpus.setdefault(models, {})[name] = node
    if not by_gpus and not any(isinstance(node.wanted, list) for node in nodes.values()):
        return {}
    found: dict[str, list[Rail]] = {}
    for alike in by_gpus.values():
        found |= zip(alike, _all(list(alike.values())), strict=True)
    has_ports = not all(rail.get("missing") for rails in found.values() for rail in rails)
    pins = {}
    for name, node in nodes.items():
        try:
            pins[name] = _of_node(node, found.get(name), has_ports)
        except NixlopsError as error:
            exclude(name, str(error))
    return pins
