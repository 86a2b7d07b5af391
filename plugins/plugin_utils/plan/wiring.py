"""The NICs that each of a node's rails may send through."""

from ...module_utils.contract.schedule import PlanNode, Rail
from ..model.records import Inspection
from .fabric import NodeFabric


class Wiring:
    def __init__(self, node: PlanNode, inspection: Inspection) -> None:
        self.name, self.rails = node["name"], node.get("rails", [])
        self.inspection, self._fabric = inspection, NodeFabric(inspection)
        stack = inspection["facts"]["stack"]
        self._ports, self.interfaces = stack["ports"], stack["interfaces"]

    @property
    def known(self) -> dict[str, list[str]]:
        """From each name that a user may write, to the NICs that it stands for."""
        found = {name: [name] for name in self.interfaces}
        for port in self._ports:
            found[port["name"]] = [port["name"]]
            found.setdefault(port["device"], []).append(port["name"])
        return found

    @property
    def possible_rails(self) -> int:
        """A run without rails must not refuse an inventory that was written for all of them."""
        layout = self._fabric.layout
        return len(self.rails) or max(1, len(layout.compute_ports), len(layout.gpus))

    @property
    def cabled_interfaces(self) -> list[str]:
        return [name for name, rate in self.interfaces.items() if rate]

    @property
    def cables(self) -> int:
        """The most that can lead into the fabric."""
        ports = self._fabric.layout.compute_ports
        found = sum(len(port.get("members") or ()) or 1 for port in ports)
        return max(found or len(self.cabled_interfaces), len(self.rails))

    def _unpinned(self) -> list[str] | None:
        if usable := self._fabric.usable:
            return [port["name"] for port in usable]
        named = self._fabric.named_devices
        if named[:1] in ("", "^"):
            return None
        return [name for name in named.split(",") if name in self.interfaces]

    def _of_rail(self, rail: Rail) -> list[str] | None:
        if rail.get("missing"):
            return []
        return [rail["nic"]] if rail["nic"] else rail.get("ports") or self._unpinned()

    @property
    def nics(self) -> list[list[str] | None]:
        """For each rail, or once in a run without rails. None where TCP may take any interface."""
        return list(map(self._of_rail, self.rails)) or [self._unpinned()]
