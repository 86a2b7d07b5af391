"""The PCIe links above GPUs and compute ports, against their peers and against the ports' rates."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...module_utils.facts.pcie import Link, card
from ..model.checks import Check
from ..model.node import Node
from ..model.ports import line_rate, pcie_gb_s, pcie_path
from ..model.text import listed

_FIX = "reseat the card or its riser, and see the slot's settings in the BIOS; lspci -vv shows both"


class _Use(NamedTuple):
    """A link, as one GPU or port depends on it."""

    card: str
    link: Link
    name: str
    kind: tuple[str | None, int]  # the device's model, and how many links lie between
    needs_gb_s: float  # 0 for a GPU: it lowers its link's speed when idle, so only the width tells

    @property
    def shown(self) -> str:
        speed = f" at {self.link['gt_s']:g} GT/s" if self.needs_gb_s else ""
        where = f"the link {self.card} above " if self.kind[1] else ""
        return f"{where}{self.name} has x{self.link['width']}{speed}"

    @property
    def gb_s(self) -> float:
        return pcie_gb_s(self.link["width"], self.link["gt_s"])


def _devices(node: Node) -> Iterator[tuple[str | None, str, str | None, float]]:
    for gpu in node.stack["gpu_details"]:
        if not gpu["is_on_c2c"]:
            yield card(gpu["bus_id"] or ""), f"GPU {gpu['bus_id']}", gpu["name"], 0
    for port in node.layout.compute_ports:
        if port["state"] == "ACTIVE" and port["kind"] != "EFA":
            yield port["card"], port["name"], port["board"], (line_rate(port) or 0) / 8


def _uses(node: Node) -> Iterator[_Use]:
    for own, name, model, need in _devices(node):
        links = node.stack["pcie"]
        for depth, key in enumerate(pcie_path(links, own)):
            if links[key]["width"]:
                yield _Use(key, links[key], name, (model, depth), need)


class Peers:
    """For each link, a count of its widths and rates on every node that has it."""

    def __init__(self, fleet: Sequence[Node]) -> None:
        self._trained: dict[object, Counter[tuple[int, float]]] = defaultdict(Counter)
        for node in fleet:
            for key, use in {(use.card, use.kind): use for use in _uses(node)}.items():
                self._trained[key][use.link["width"], use.gb_s] += 1

    def _judge(self, use: _Use, widest: int) -> tuple[bool, str] | None:
        """Whether it is a fault, and the evidence. `widest` is of its kind on this node."""
        link, need = use.link, use.needs_gb_s
        others = self._trained[use.card, use.kind] - Counter([(link["width"], use.gb_s)])
        wider = Counter({state: n for state, n in others.items() if state[0] > link["width"]})
        if wider and 2 * wider.total() >= others.total():
            return True, f"{use.shown}, and x{max(wider)[0]} on other nodes"
        if use.gb_s and use.gb_s < need:
            faster = sum(count for (_, gb_s), count in others.items() if gb_s >= need)
            could = link["has_both_ends"] and pcie_gb_s(link["max_width"], link["max_gt_s"]) >= need
            is_fault = could or 0 < others.total() <= 2 * faster
            return is_fault, f"{use.shown}: {use.gb_s:.0f} GB/s, where the port needs {need:.0f}"
        if link["width"] < min(widest, link["max_width"] or widest):
            # If other nodes are the same, the slot may be wired so.
            is_fault = link["has_both_ends"] and not others
            return is_fault, f"{use.shown}, and others like it x{widest}"
        return None

    def links(self, node: Node) -> Iterator[Check]:
        uses = list(_uses(node))
        widest: dict[object, int] = defaultdict(int)
        for use in uses:
            widest[use.kind] = max(widest[use.kind], use.link["width"])
        # A switch's link is told once, whatever lies below it.
        found = {u.card: verdict for u in uses if (verdict := self._judge(u, widest[u.kind]))}
        read = {use.name for use in uses}
        if faults := [evidence for is_fault, evidence in found.values() if is_fault]:
            yield Check("pcie-link", "fail", listed(faults, 3), _FIX, faulty=True)
        elif found:
            message = listed((evidence for _, evidence in found.values()), 3)
            yield Check("pcie-link", "warn", message, f"unless the slot is built so, {_FIX}")
        elif unread := [name for _, name, _, _ in _devices(node) if name not in read]:
            message = f"not checked: sysfs shows no link for {listed(unread, 3)}"
            yield Check("pcie-link", "warn", message, "see LnkSta in lspci -vv on the host")
        elif uses:
            yield Check("pcie-link", "pass", "no link is narrower than its peers, or than its port")
