"""Merge the explanations of all cases and rails into findings, each with its next step."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..model.results import Finding, TestResult
from ..model.text import listed
from . import speed
from .attribution import Ends
from .inquiry import Inquiry, Layer
from .recheck import RECHECK

_VERBS = {"send": "send", "receive": "receive", "both": "send and receive"}


@dataclass
class _Evidence:
    tests: list[TestResult] = field(default_factory=list)
    rails: set[int | None] = field(default_factory=set)
    ends: set[Ends] = field(default_factory=set)
    sides: set[Literal["send", "receive"]] = field(default_factory=set)

    @property
    def numbered_rails(self) -> list[int]:
        return sorted(rail for rail in self.rails if rail is not None)

    @property
    def fault(self) -> str:
        slow = sum(test.status == "slow" for test in self.tests)
        return "slow" if slow == len(self.tests) else "slow or failing" if slow else "failing"

    def figures(self) -> str:
        speeds = [test.speed for test in self.tests if test.status == "slow" and test.speed]
        parts = []
        if speeds:
            typical = sorted(speeds, key=lambda figure: figure.share or 0)[len(speeds) // 2]
            parts.append(speed.shortfall(typical))
        if failed := [test for test in self.tests if test.status != "slow"]:
            parts.append(f"{len(failed)} failed test(s), such as: {failed[0].reasons[0]}")
        kinds = listed(" ".join(filter(None, (t.backend, t.op_type))) for t in self.tests)
        return f"{'; '.join(parts)} ({kinds or 'unknown case'})"

    def rail_names(self, node: str | None = None) -> str:
        devices = (
            test.devices.get(role, "all")
            for test in self.tests
            for role in ("initiator", "target")
            if node in (None, getattr(test, role))
        )
        named = listed(device for device in devices if device != "all")
        numbers = ", ".join(map(str, self.numbered_rails))
        return f"rail {numbers} ({named})" if named else f"rail {numbers}"


class Culprits:
    """The inquiry must be settled."""

    def __init__(self, inquiry: Inquiry, retested: bool) -> None:
        self._inquiry = inquiry
        self._caveat = "" if retested else "; not retested"
        self._cluster, self._open = _Evidence(), _Evidence()
        self._nodes: dict[str, _Evidence] = defaultdict(_Evidence)
        self._links: dict[frozenset[str], _Evidence] = defaultdict(_Evidence)
        self._is_unfinished = False
        for layer, found in inquiry.explanations.items():
            if found.cluster is not None:
                self._add(self._cluster, layer, inquiry.tests[layer])
            for (node, side), proof in found.sides.items():
                self._add(self._nodes[node], layer, (edge.ends for edge in proof))
                self._nodes[node].sides.add(side)
            for edge in found.links:
                self._add(self._links[frozenset(edge.ends)], layer, [edge.ends])
            self._add(self._open, layer, (edge.ends for edge in found.unexplained))
            self._is_unfinished |= bool(found.wanted)

    def _add(self, evidence: _Evidence, layer: Layer, edges: Iterable[Ends]) -> None:
        for ends in edges:
            evidence.tests += [test for test in self._inquiry.tests[layer][ends] if test.failed]
            evidence.rails.add(layer.rail)
            evidence.ends.add(ends)

    def _is_partial(self, evidence: _Evidence, nodes: Sequence[str] = ()) -> bool:
        """Whether these nodes were tested on a rail that is not at fault."""
        return None not in evidence.rails and any(
            layer.rail not in (None, *evidence.rails)
            and any(all(node in ends for node in nodes) for ends in edges)
            for layer, edges in self._inquiry.tests.items()
        )

    def _whole(self, evidence: _Evidence) -> Finding:
        figures = evidence.figures() + self._caveat
        if self._is_partial(evidence):
            message = f"{evidence.rail_names()} is {evidence.fault} between all nodes: {figures}"
            step = "check that rail's switches and its NICs' settings; then test all nodes again"
            return Finding("rail", [], message, step, rails=evidence.numbered_rails)
        step = "look for what all nodes share: the switches, the image, GPUDirect, UCX's settings"
        if any("," in test.devices.get("initiator", "") for test in evidence.tests):
            step += "; one process may not fill several ports, so try nixlops_rails=all"
        return Finding("cluster", [], f"the whole cluster is {evidence.fault}: {figures}", step)

    def _node(self, node: str, evidence: _Evidence) -> Finding:
        side: Literal["send", "receive", "both"] = "both"
        if len(evidence.sides) == 1:
            [side] = evidence.sides
        peers = {end for ends in evidence.ends for end in ends} - {node}
        what = f"to {_VERBS[side]}, against {len(peers)} peers" if peers else "by itself"
        message = f"{evidence.fault} {what}: {evidence.figures()}{self._caveat}"
        rails = evidence.numbered_rails
        if self._is_partial(evidence, [node]):
            step = f"check that rail's NIC, cable and PCIe slot; then {RECHECK}"
            return Finding(
                "rail", [node], f"{evidence.rail_names(node)} is {message}", step, side, rails
            )
        parts = "its NIC, cable, switch port and PCIe link" if peers else "its storage"
        return Finding("node", [node], message, f"check {parts}; then {RECHECK}", side, rails)

    def _link(self, evidence: _Evidence) -> Finding:
        sender, receiver = min(evidence.ends)
        way = f"from {sender} to {receiver}"
        if len(evidence.ends) > 1:
            way = f"between {sender} and {receiver}, both ways,"
        if self._is_partial(evidence, [sender, receiver]):
            way = f"on {evidence.rail_names()} {way}"
        message = (
            f"the link {way} is {evidence.fault}, and neither node explains it: "
            f"{evidence.figures()}{self._caveat}"
        )
        step = f"check the switches and cables from {sender} to {receiver}; then {RECHECK}"
        return Finding("link", [sender, receiver], message, step, rails=evidence.numbered_rails)

    def _inconclusive(self, evidence: _Evidence) -> Finding:
        nodes = list(dict.fromkeys(node for ends in sorted(evidence.ends) for node in ends))
        everyone = {n for edges in self._inquiry.tests.values() for ends in edges for n in ends}
        why, step = (
            "the results fit more than one cause",
            "test these against two more healthy nodes",
        )
        if self._is_unfinished:
            why = "the retests that would tell the cause have not all run"
            step = f"{RECHECK}, or again with more nixlops_retests"
        elif len(everyone) < 3:
            why = f"{len(everyone)} node(s) are too few to tell a node from its link"
        elif len(evidence.tests) == 1 or self._caveat:
            why, step = "that is too little to name a cause", f"{RECHECK}, to see whether it recurs"
        paths = listed((f"{a} to {b}" for a, b in sorted(evidence.ends)), 4)
        message = f"{evidence.fault} from {paths}, but {why}: {evidence.figures()}"
        return Finding("inconclusive", nodes, message, step, rails=evidence.numbered_rails)

    def nodes(self) -> Iterator[tuple[Finding, list[TestResult]]]:
        """Each with the bad tests that name it."""
        for node, evidence in sorted(self._nodes.items()):
            yield self._node(node, evidence), evidence.tests

    def cluster(self) -> Iterator[Finding]:
        if self._cluster.tests:
            yield self._whole(self._cluster)

    def others(self) -> Iterator[Finding]:
        yield from map(self._link, self._links.values())
        if self._open.tests:
            yield self._inconclusive(self._open)
        if unplaced := list(self._inquiry.unplaced()):
            message = f"slow, in logs that do not name both nodes: {_Evidence(unplaced).figures()}"
            step = "give both ranks' logs of each test in a folder of their own, or use nixlops run"
            yield Finding("inconclusive", [], message, step)
