"""Merge the explanations of all cases and rails into findings, each with its next step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from ..model.results import Finding, Results
from ..model.text import listed
from . import drain, seats
from .evidence import VERBS, Evidence
from .inquiry import Inquiry
from .recheck import RECHECK

_FAR_WORSE = 0.7


def _lonely_leaves(node: str, evidence: Evidence, results: Results) -> list[str]:
    """Its leaves, if it is alone on them: then nothing tells its slow NIC from the switch."""
    if evidence.is_over_nvlink or any(test.is_storage for test in evidence.tests):
        return []
    leaves = {rail: results.switch_of(node, rail) for rail in evidence.rails}
    others = [other for other in results.switches if other != node]
    for rail, leaf in leaves.items():
        if leaf is None or any(results.switch_of(other, rail) == leaf for other in others):
            return []
    return sorted(map(str, leaves.values()))


class Culprits:
    """The inquiry must be settled."""

    def __init__(self, inquiry: Inquiry, retested: bool) -> None:
        self._inquiry = inquiry
        self._caveat = "" if retested else "; not retested"
        self._open = Evidence()
        self._wholes: dict[str | None, Evidence] = defaultdict(Evidence)  # by NVLink clique
        self._nodes: dict[str, Evidence] = defaultdict(Evidence)
        self._links: dict[frozenset[str], Evidence] = defaultdict(Evidence)
        self._in_slow_cluster: dict[str, float] = {}  # to its share of the others' level
        self._is_unfinished = bool(inquiry.fabric.looks or inquiry.fabric.wanted)
        for layer, found in inquiry.explanations.items():
            if found.cluster is not None:
                self._wholes[layer.clique].add(inquiry, layer, inquiry.tests[layer])
            for (node, side), proof in found.sides.items():
                self._nodes[node].add(inquiry, layer, (edge.ends for edge in proof), node)
                self._nodes[node].sides.add(side)
                if found.cluster and (level := median(edge.value for edge in proof)):
                    self._in_slow_cluster[node] = level / found.cluster
            for edge in found.links:
                self._links[frozenset(edge.ends)].add(inquiry, layer, [edge.ends])
            self._open.add(inquiry, layer, (edge.ends for edge in found.unexplained))
            self._is_unfinished |= bool(found.wanted)

    def _is_partial(self, evidence: Evidence, nodes: Sequence[str] = ()) -> bool:
        """Whether these nodes were tested on a rail that is not at fault."""
        return None not in evidence.rails and any(
            rail not in (None, *evidence.rails)
            for edges in self._inquiry.tests.values()
            for ends, tests in edges.items()
            if all(node in ends for node in nodes)
            for rail, _ in seats.of(tests[0], nodes[0] if len(nodes) == 1 else None)
        )

    def _whole(self, evidence: Evidence) -> Finding:
        figures = evidence.figures() + self._caveat
        if self._is_partial(evidence):
            message = f"{evidence.rail_names()} is {evidence.fault} between all nodes: {figures}"
            step = "check that rail's switches and its NICs' settings; then test all nodes again"
            return Finding("rail", [], message, step, rails=evidence.numbered_rails)
        step = "look for what all nodes share: the switches, the image, GPUDirect, UCX's settings"
        if any("," in test.devices.get("initiator", "") for test in evidence.tests):
            step += "; one process may not fill several ports, so try nixlops_rails=all"
        return Finding("cluster", [], f"the whole cluster is {evidence.fault}: {figures}", step)

    def _clique(self, clique: str, evidence: Evidence) -> Finding:
        nodes = sorted({node for ends in evidence.ends for node in ends})
        figures = evidence.figures() + self._caveat
        message = f"NVLink is {evidence.fault} in the whole clique {clique}: {figures}"
        step = f"{evidence.check('')}; then run again"
        return Finding("cluster", nodes, message, step, rails=evidence.numbered_rails)

    def _node(self, node: str, evidence: Evidence) -> Finding:
        side = evidence.side
        peers = {end for ends in evidence.ends for end in ends} - {node}
        what = f"to {VERBS[side]}, against {len(peers)} peers" if peers else "by itself"
        message = f"{evidence.fault} {what}: {evidence.figures()}{self._caveat}"
        rails = evidence.numbered_rails
        if self._is_partial(evidence, [node]):
            step = evidence.check("that rail's NIC, cable and PCIe slot") + f"; then {RECHECK}"
            return Finding(
                "rail", [node], f"{evidence.rail_names(node)} is {message}", step, side, rails
            )
        parts = "its NIC, cable, switch port and PCIe link" if peers else "its storage"
        return Finding(
            "node", [node], message, f"{evidence.check(parts)}; then {RECHECK}", side, rails
        )

    def _link(self, evidence: Evidence) -> Finding:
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
        step = evidence.check(f"the switches and cables from {sender} to {receiver}")
        step += f"; then {RECHECK}"
        return Finding("link", [sender, receiver], message, step, rails=evidence.numbered_rails)

    def _inconclusive(self, evidence: Evidence) -> Finding:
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

    def nodes(self, results: Results, among: int) -> Iterator[drain.Suspicion]:
        worse = self._in_slow_cluster
        for node, evidence in sorted(self._nodes.items()):
            finding = self._node(node, evidence)
            suspicion = drain.of_tests(finding, evidence.tests, among)
            # Where nothing is fast, nothing shows which nodes share a switch that is slower still.
            if node in worse and (len(worse) > 1 or worse[node] > _FAR_WORSE):
                suspicion = drain.Suspicion(finding, proves_fault=False)
            elif not suspicion.error and (leaves := _lonely_leaves(node, evidence, results)):
                doubt = f"; no other tested node is on {listed(leaves)}, which may be the cause"
                finding = replace(finding, message=finding.message + doubt)
                suspicion = drain.Suspicion(finding, proves_fault=False)
            yield suspicion

    def cluster(self) -> Iterator[Finding]:
        for clique, evidence in self._wholes.items():
            yield self._clique(clique, evidence) if clique else self._whole(evidence)

    def others(self) -> Iterator[Finding]:
        yield from map(self._link, self._links.values())
        if self._open.tests:
            yield self._inconclusive(self._open)
        if unplaced := list(self._inquiry.unplaced()):
            message = f"slow, in logs that do not name both nodes: {Evidence(unplaced).figures()}"
            step = "give both ranks' logs of each test in a folder of their own, or use nixlops run"
            yield Finding("inconclusive", [], message, step)
