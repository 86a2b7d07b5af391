"""What a node's tests are meant to cross, and whether its engine can get there."""

from collections.abc import Iterator

from ...module_utils.facts.rdma import Port
from ..model.layout import Layout
from ..model.ports import allows_rdma, is_usable
from ..model.records import Inspection
from ..model.text import listed

_FOR_TCP = "to test TCP instead, set nixlops_expect_rdma=false"


class NodeFabric:
    def __init__(self, node: Inspection) -> None:
        self.facts, self._env = node["facts"], node["environment"]["env"]
        self.wanted = node["fabric"]["rails"]
        self.has_rate = bool(node["fabric"]["expected_gb_s"])
        stack, levels = self.facts["stack"], node["expected"]["levels"]
        self.layout = Layout(self.facts["gpus"], stack, levels.get("port-unused") == "waived")
        self.wants_rdma = node["fabric"]["expect_rdma"] is not False and allows_rdma(
            self._env, stack["interfaces"]
        )
        devices = self._env.get("UCX_NET_DEVICES", "all")
        self.named_devices = "" if devices == "all" else devices
        self.names_gpus = "CUDA_VISIBLE_DEVICES" in self._env

    @property
    def ports(self) -> list[Port]:
        """Its compute ports, or those that the user has given UCX."""
        names = self.named_devices.removeprefix("^").split(",")
        if self.named_devices[:1] in ("", "^"):
            return [p for p in self.layout.compute_ports if p["name"] not in names]
        return [p for p in self.facts["stack"]["ports"] if {p["name"], p["device"]} & {*names}]

    @property
    def usable(self) -> list[Port]:
        return list(filter(is_usable, self.ports)) if self.wants_rdma else []

    @property
    def is_efa(self) -> bool:
        return any(port.get("kind") == "EFA" for port in self.usable)

    def lack(self) -> str:
        """Why it has no usable port."""
        if closed := [port["name"] for port in self.ports if port["state"] == "ACTIVE"]:
            cause = f"the worker cannot open {listed(closed)}"
            return f"{cause}: load ib_uverbs, and give it access to /dev/infiniband; {_FOR_TCP}"
        if down := [f"{port['name']} ({port['state']})" for port in self.ports]:
            fix = "bring them up, or waive port-unused if they are spare"
            return f"no compute port is active: {listed(down)}; {fix}; {_FOR_TCP}"
        return f"it has no RDMA port, and other nodes do; {_FOR_TCP}"

    def probe_problems(self, has_choice: bool) -> Iterator[str]:
        others = [port["device"] for port in self.usable if not port.get("is_mlx5", True)]
        if others and (self.is_efa or not self.facts["probe"].get("uses_system_verbs")):
            fix = "put nixlbench on every node, or into the image"
            fix = fix if has_choice else "the suite kv needs a NIXL whose UCX drives these"
            yield (
                f"the probe cannot drive {listed(others, 2)}, as NIXL's wheel supports only mlx5 "
                f"NICs: {fix}; {_FOR_TCP}"
            )
