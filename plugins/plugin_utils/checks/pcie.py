"""The PCIe links above GPUs and compute ports, against their peers and against the ports' rates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...module_utils.facts.pcie import Link, card
from ..model.checks import Check
from ..model.node import Node
from ..model.ports import line_rate, pcie_gb_s, pcie_path
from ..model.text import listed

_FIX = "reseat the card or its riser, and see the slot's settings in the BIOS; lspci -vv shows both"


class _Device(NamedTuple):
    card: str | None
    name: str
    model: str | None
    needs_gb_s: float  # the rate of the port, or of the GPU's fastest port
    is_gpu: bool


class _Use(NamedTuple):
    """A link, as one GPU or port depends on it."""

    card: str
    link: Link
    device: _Device
    depth: int  # how many links lie between

    @property
    def kind(self) -> tuple[str | None, int]:
        return self.device.model, self.depth

    @property
    def gt_s(self) -> float:
        """An idle GPU lowers its link's speed."""
        return self.link["max_gt_s" if self.device.is_gpu else "gt_s"]

    @property
    def gb_s(self) -> float:
        return pcie_gb_s(self.link["width"], self.gt_s)

    @property
    def shown(self) -> str:
        where = f"the link {self.card} above " if self.depth else ""
        return f"{where}{self.device.name} has x{self.link['width']} at {self.gt_s:g} GT/s"


def _devices(node: Node) -> Iterator[_Device]:
    layout = node.layout
    ports = [p for p in layout.compute_ports if p["state"] == "ACTIVE" and p["kind"] != "EFA"]
    needs: dict[str | None, float] = defaultdict(float)
    for gpu, port in layout.pairs(ports):
        need = (line_rate(port) or 0) / 8
        uuid = None if gpu is None else layout.uuids[gpu]
        needs[uuid] = max(needs[uuid], need)
        yield _Device(port["card"], port["name"], port["board"], need, is_gpu=False)
    for details in node.stack["gpu_details"]:
        if not details["is_on_c2c"]:
            bus, need = details["bus_id"] or "", needs[details["uuid"]]
            yield _Device(card(bus), f"GPU {bus}", details["name"], need, is_gpu=True)


def _uses(node: Node, devices: Iterable[_Device]) -> Iterator[_Use]:
    for device in devices:
        links = node.stack["pcie"]
        for depth, key in enumerate(pcie_path(links, device.card)):
            if links[key]["width"]:
                yield _Use(key, links[key], device, depth)


class Peers:
    """For each link, a count of its widths and rates on every node that has it."""

    def __init__(self, fleet: Sequence[Node]) -> None:
        self._trained: dict[object, Counter[tuple[int, float]]] = defaultdict(Counter)
        for node in fleet:
            for key, use in {
                (use.card, use.kind): use for use in _uses(node, _devices(node))
            }.items():
                self._trained[key][use.link["width"], use.gb_s] += 1

    def _judge(self, use: _Use, widest: int) -> tuple[bool, str] | None:
        """Whether it is a fault, and the evidence. `widest` is of its kind on this node."""
        link, need = use.link, use.device.needs_gb_s
        others = self._trained[use.card, use.kind] - Counter([(link["width"], use.gb_s)])
        wider = Counter({state: n for state, n in others.items() if state[0] > link["width"]})
        if wider and 2 * wider.total() >= others.total():
            return True, f"{use.shown}, and x{max(wider)[0]} on other nodes"
        if use.gb_s and use.gb_s < need:
            faster = sum(count for (_, gb_s), count in others.items() if gb_s >= need)
            could = link["has_both_ends"] and pcie_gb_s(link["max_width"], link["max_gt_s"]) >= need
            is_fault = could or 0 < others.total() <= 2 * faster
            return is_fault, f"{use.shown}: {use.gb_s:.0f} GB/s, where its port needs {need:.0f}"
        if link["width"] < min(widest, link["max_width"] or widest):
            # If other nodes are the same, the slot may be wired so.
            is_fault = link["has_both_ends"] and not others
            return is_fault, f"{use.shown}, and others like it x{widest}"
        return None

    def links(self, node: Node) -> Iterator[Check]:
        devices = list(_devices(node))
        uses = list(_uses(node, devices))
        widest: dict[object, int] = defaultdict(int)
        for use in uses:
            widest[use.kind] = max(widest[use.kind], use.link["width"])
        found: dict[str, tuple[bool, str]] = {}  # a switch's link is told once
        for use in uses:
            verdict = self._judge(use, widest[use.kind])
            if verdict and (use.card not in found or verdict[0] > found[use.card][0]):
                found[use.card] = verdict
        read = {use.device for use in uses}
        if faults := [evidence for is_fault, evidence in found.values() if is_fault]:
            yield Check("pcie-link", "fail", listed(faults, 3), _FIX, faulty=True)
        elif found:
            message = listed((evidence for _, evidence in found.values()), 3)
            yield Check("pcie-link", "warn", message, f"unless the slot is built so, {_FIX}")
        elif unread := [device.name for device in devices if device not in read]:
            message = f"not checked: sysfs shows no link for {listed(unread, 3)}"
            yield Check("pcie-link", "warn", message, "see LnkSta in lspci -vv on the host")
        elif uses:
            yield Check("pcie-link", "pass", "no link is narrower than its peers, or than its port")
