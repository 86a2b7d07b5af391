"""A node's rails: the GPU and NIC to which each test's process is pinned."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils.contract.schedule import Rail
from ...module_utils.errors import NixlopsError
from ...module_utils.facts import smi
from ...module_utils.facts.node import NodeFacts
from ..model.records import Inspection
from ..model.text import suggestion
from ..settings.rails import AUTO, Wanted


class _Devices:
    def __init__(self, facts: NodeFacts) -> None:
        stack = facts["stack"]
        self.gpus = [gpu["uuid"] for gpu in facts["gpus"]["devices"]]
        self.interfaces = stack["interfaces"]
        self.ports = stack["ports"]
        self.active = [port for port in self.ports if port["state"] == "ACTIVE"]
        self._topology = stack["topology"]
        self._uses: Counter[int | str] = Counter()

    def _least_used(self, candidates: Sequence[Any]) -> Any:
        """Two GPUs often share a switch with two NICs, and each should get one."""
        chosen = min(candidates, key=self._uses.__getitem__, default=None)
        if chosen is not None:
            self._uses[chosen] += 1
        return chosen

    def nic_near(self, gpu: int) -> str | None:
        devices = [port["device"] for port in self.active]
        known = f"GPU{gpu}" in self._topology["links"]
        near = smi.nearest_nics(self._topology, f"GPU{gpu}", devices)[1] if known else []
        nic: str | None = self._least_used([p["name"] for p in self.active if p["device"] in near])
        return nic

    def gpu_near(self, nic: str) -> int | None:
        def distance(gpu: int) -> int:
            link = self._topology["links"].get(f"GPU{gpu}", {}).get(nic.partition(":")[0])
            return (*smi.NEAR_TO_FAR, link).index(link)

        numbers = range(len(self.gpus))
        least = min(map(distance, numbers), default=0)
        gpu: int | None = self._least_used([n for n in numbers if distance(n) == least])
        return gpu

    def find_nic(self, name: str) -> str:
        known = [*self.interfaces, *(port["name"] for port in self.active)]
        if name in known:
            return name
        of_device = [port["name"] for port in self.active if port["device"] == name]
        if of_device:
            return of_device[0]
        if any(name in (port["name"], port["device"]) for port in self.ports):
            raise NixlopsError(f"nixlops_rails names {name}, which is down")
        hint = suggestion(name, known)
        raise NixlopsError(f"nixlops_rails names {name}, which this node lacks{hint}")

    def rail(self, gpu: int | None, nic: str | None) -> Rail:
        if gpu is not None and gpu >= len(self.gpus):
            raise NixlopsError(f"nixlops_rails names GPU {gpu}, and the node has {len(self.gpus)}")
        if nic is None:
            assert gpu is not None
            nic = self.nic_near(gpu)
        else:
            nic = self.find_nic(nic)
            gpu = self.gpu_near(nic) if gpu is None else gpu
        cpus = self._topology["affinity"].get(f"GPU{gpu}", {}).get("cpus")
        return Rail(gpu=None if gpu is None else self.gpus[gpu], nic=nic, cpus=cpus)


def decide(nodes: Mapping[str, Inspection]) -> dict[str, Wanted]:
    wanted = {name: node["fabric"]["rails"] for name, node in nodes.items()}
    ports = (port for node in nodes.values() for port in node["facts"]["stack"]["ports"])
    has_ports = any(port["state"] == "ACTIVE" for port in ports)
    automatic = "all" if has_ports else None
    return {name: automatic if rails == AUTO else rails for name, rails in wanted.items()}


def of_node(wanted: Wanted, facts: NodeFacts) -> list[Rail]:
    if not wanted:
        raise NixlopsError("nixlops_rails is set for other nodes, but not for this one")
    devices = _Devices(facts)
    if isinstance(wanted, list):
        return [devices.rail(rail.get("gpu"), rail.get("nic")) for rail in wanted]
    rails = [devices.rail(gpu, None) for gpu in range(len(devices.gpus))]
    rails = rails or [devices.rail(None, port["name"]) for port in devices.active]
    if not rails:
        raise NixlopsError(
            "nixlops_rails is all, but it has no GPU and no RDMA port; list its NICs"
        )
    return rails
