"""A node's parts, as a vendor asks for them. Stored runs may lack the facts read with `get`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils.contract.schedule import Rail, ports_of
from ....module_utils.facts.pcie import card
from ...model.ports import line_rate, pcie_path
from ...model.text import table
from ...store.folder import RunFolder
from .strangers import Strangers
from .subject import Subject

_UNKNOWN = "not known"
Rows = Iterator[tuple[str, object]]


def _counts(counters: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counters.items())


def _pcie(stack: Any, own: str | None) -> str:
    """From the card up to the CPU."""
    links = stack.get("pcie", {})
    return ", then ".join(
        "x{width} at {gt_s:g} GT/s (of x{max_width} at {max_gt_s:g})".format(**link)
        for link in map(links.get, pcie_path(links, own))
        if link["width"]
    )


class Hardware:
    def __init__(self, run: RunFolder, subject: Subject, strangers: Strangers) -> None:
        self._run, self._subject, self._strangers = run, subject, strangers
        planned = run.plan["nodes"] if run.plan else []
        self._rails = {node["name"]: node.get("rails", []) for node in planned}
        self._rises: dict[tuple[str, str], Counter[str]] = {}
        results = subject.results
        for test in (*results.tests, *results.retests, *results.flows):
            for node, ports in test.counters.items():
                for port, rises in ports.items():
                    self._rises.setdefault((node, port), Counter()).update(rises)

    def _at_fault(self, node: str) -> dict[int, Rail]:
        lead, rails = self._subject.lead, self._rails.get(node, [])
        of_lead = lead.rail if lead and not lead.kv else None
        numbers: list[int | None] = [*self._subject.finding.rails] or [of_lead]
        return {n: rails[n] for n in numbers if n is not None and n < len(rails)}

    def _ports(self, node: str, stack: Any) -> dict[str, int | None]:
        """Those that the finding is about, or else all; each with its rail."""
        rails = enumerate(self._rails.get(node, []))
        rail_of = {port: number for number, rail in rails for port in ports_of(rail)}
        every, lead = [port["name"] for port in stack["ports"]], self._subject.lead
        names = [port for rail in self._at_fault(node).values() for port in ports_of(rail)]
        if not names and lead:
            used = lead.devices.get("target" if node == lead.target else "initiator", "")
            names = [name for name in used.split(",") if name in (*every, *stack["interfaces"])]
        if not self._subject.finding.rails:  # a port that flapped, or that a check names
            words = re.findall(r"[\w:.-]*\w", self._subject.finding.message)
            names += [name for name in every if name in words]
        return {name: rail_of.get(name) for name in names or every}

    def _port(self, node: str, facts: Any, name: str, rail: int | None) -> Rows:
        stack = facts["stack"]
        port: Any = next((port for port in stack["ports"] if port["name"] == name), {})
        plate = facts.get("nameplates", {}).get("ports", {}).get(name, {})
        rate = line_rate(port) if port else stack["interfaces"].get(name)
        state = [port.get(key) for key in ("kind", "state", "physical_state")]
        heard, totals = facts.get("lldp", {}).get(name, []), plate.get("counters")
        switch = self._subject.results.switch_of(node, rail)
        switch = " and ".join(end["name"] or end["id"] for end in heard) or switch
        yield f"port {name}", ", ".join(filter(None, [*state, f"{rate:g} Gb/s" if rate else None]))
        yield "  port GUID", plate.get("guid")
        yield "  board id", port.get("board")
        yield "  part number", plate.get("part")
        yield "  serial", plate.get("serial")
        yield "  firmware", port.get("firmware")
        yield "  PCI address", port.get("address")
        yield "  PCIe link", _pcie(stack, port.get("card"))
        yield "  switch", self._strangers.remove(switch or "")
        far_ports = " and ".join(filter(None, (end.get("port") for end in heard)))
        yield "  switch port", self._strangers.remove(far_ports)
        yield "  counters before the run", None if totals is None else _counts(totals) or "all 0"
        if self._subject.lead:
            rises = _counts(self._rises.get((node, name), {}))
            yield "  counters that rose in it", rises or "none recorded"

    def _gpus(self, node: str, stack: Any) -> Rows:
        lead = self._subject.lead
        if lead and "VRAM" not in (lead.initiator_seg_type, lead.target_seg_type):
            return
        pinned = {rail["gpu"] for rail in self._at_fault(node).values()} - {None}
        for gpu in stack["gpu_details"]:
            if gpu["uuid"] in pinned or not pinned:
                yield f"GPU {gpu['bus_id']}", f"{gpu['name']}, {gpu['uuid']}"
                yield "  serial", gpu.get("serial")
                yield "  firmware", gpu["firmware"]
                yield "  PCIe link", _pcie(stack, card(gpu["bus_id"] or ""))

    def _rows(self, node: str, facts: Any) -> Rows:
        stack, plates = facts["stack"], facts.get("nameplates", {})
        yield "machine", plates.get("model")
        yield "serial", plates.get("serial")
        yield "address", facts.get("address")
        yield "kernel", stack["kernel"]
        yield "GPU driver", stack.get("driver", {}).get("version")
        yield "NIXL", self._subject.results.nodes.get(node, {}).get("NIXL")
        for name, rail in self._ports(node, stack).items():
            yield from self._port(node, facts, name, rail)
        yield from self._gpus(node, stack)

    def lines(self, node: str) -> list[str]:
        named = self._subject.finding.nodes
        role = "" if node in named else " (the other end)" if named else " (as an example)"
        inspection = self._run.inspection(node)
        rows = self._rows(node, inspection["facts"]) if inspection else [("machine", None)]
        shown = table([(what, str(value or _UNKNOWN)) for what, value in rows])
        return [f"{node}{role}", *(f"  {line}" for line in shown), ""]
