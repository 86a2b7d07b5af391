"""The findings of what several ports share: a switch, or a host. Neither drains a node."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from ..model.results import Finding, Results
from ..model.text import listed
from .edges import Layer, Way
from .evidence import VERBS, Evidence
from .hosts import Host
from .inquiry import Inquiry
from .islands import Cut
from .recheck import RECHECK
from .speed import percent


@dataclass
class _Switch:
    """The cuts of all cases and rails that have one cause."""

    cuts: list[tuple[Layer, Cut]] = field(default_factory=list)
    nodes: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    ways: set[Way] = field(default_factory=set)

    def takes(self, cut: Cut, names: set[str]) -> bool:
        if not (cut.has_core and self.cuts[0][1].has_core):
            return cut.has_core == self.cuts[0][1].has_core
        if names and self.names:
            return not self.names.isdisjoint(names)
        return 2 * len(self.nodes & cut.nodes) >= min(len(self.nodes), len(cut.nodes))

    def add(self, layer: Layer, cut: Cut, names: set[str]) -> None:
        """Without a core, another case or rail may have taken the other side for the slow one."""
        is_first = not self.cuts or layer == self.cuts[0][0]
        if is_first or cut.has_core or not self.nodes.isdisjoint(cut.nodes):
            self.nodes |= cut.nodes
            self.ways.update(cut.ways)
        self.cuts.append((layer, cut))
        self.names |= names


def _names(inquiry: Inquiry, results: Results, layer: Layer, cut: Cut) -> set[str]:
    """Without a core, the switches on both sides."""
    proof = Evidence()
    proof.add(inquiry, layer, (edge.ends for edge in cut.proof))
    rails = proof.rails or {layer.rail}
    ends = cut.nodes if cut.has_core else _with_peers(cut)
    return set(filter(None, (results.switch_of(node, rail) for node in ends for rail in rails)))


def _with_peers(cut: Cut) -> set[str]:
    return {*cut.nodes, *(node for edge in cut.proof for node in edge.ends)}


def _what(switch: _Switch, side: str, fault: str) -> tuple[str, str]:
    """What is wrong, and what to check."""
    cut, count, names = switch.cuts[0][1], len(switch.nodes), listed(sorted(switch.names))
    if cut.is_guess:
        return (
            f"{count} nodes are {fault} to {VERBS[side]} in the same way, as behind one switch",
            "check what they share: a leaf switch, firmware or settings (nixlops_switch names "
            "their leaves, and so tells a switch from its nodes)",
        )
    name = f"switch {names}" if names else f"the switch of {count} nodes, as the results show it,"
    if cut.is_slow_within:
        return f"{name} is {fault} for all its nodes, with each other too", "check that switch"
    if not cut.has_core:
        between = names if len(switch.names) > 1 else f"these {count} nodes and the others"
        between = " and ".join(sorted(switch.names)) if len(switch.names) == 2 else between
        return (
            f"the way between {between} is {fault}, though nodes do well on their own side",
            "check the uplinks of those switches, and the spines between them",
        )
    way = {"send": " outwards", "receive": " inwards", "both": ""}[side]
    return (
        f"the uplink of {name} is {fault}{way}, though its nodes do well with each other",
        "check that switch's uplinks",
    )


def _finding(switch: _Switch, inquiry: Inquiry, results: Results, retested: bool) -> Finding:
    proof = Evidence(sides=switch.ways)
    for layer, cut in switch.cuts:
        proof.add(inquiry, layer, (edge.ends for edge in cut.proof))
    retests = set(map(id, results.retests))
    proof.tests = [test for test in proof.tests if id(test) in retests] or proof.tests
    what, step = _what(switch, proof.side, proof.fault)
    place = f"on rail {', '.join(map(str, proof.numbered_rails))}, " if proof.numbered_rails else ""
    how = "with nothing else running" if retested else "not retested"
    message = f"{place}{what}: {how}, {proof.figures()}"
    order = {node: number for number, node in enumerate(results.nodes)}
    nodes = sorted(switch.nodes, key=lambda node: (order.get(node, 0), node))
    step += f"; then {RECHECK}"
    return Finding(
        "switch", nodes, message, step, proof.side, proof.numbered_rails, sorted(switch.names)
    )


def switches(inquiry: Inquiry, results: Results, retested: bool) -> Iterator[Finding]:
    found: list[_Switch] = []
    for layer, cuts in inquiry.fabric.cuts.items():
        for cut in cuts:
            names = _names(inquiry, results, layer, cut)
            if not (switch := next((own for own in found if own.takes(cut, names)), None)):
                found.append(switch := _Switch())
            switch.add(layer, cut, names)
    return (_finding(switch, inquiry, results, retested) for switch in found)


def _of_hosts(nodes: list[str], hosts: list[Host], are_most: bool) -> Finding:
    evidence = Evidence(sides={host.side[1] for host in hosts})
    evidence.rails.update(rail for host in hosts for rail in host.rails)
    rails = evidence.numbered_rails
    message = (
        f"rails {', '.join(map(str, rails))} are slow to {VERBS[evidence.side]} only together, at "
        f"{percent(median(host.share for host in hosts))}, and each is fast by itself: that points "
        "at the host (PCIe, NUMA, too few cores), not at its NICs"
    )
    step = (
        "check the PCIe links and ACS settings that these rails share, their NUMA nodes, and the "
        f"cores that the run may use; then {RECHECK} (nixlops_rails_at_once=false leaves this out)"
    )
    return Finding("cluster" if are_most else "node", nodes, message, step, evidence.side, rails)


def hosts(inquiry: Inquiry, tested: int) -> Iterator[Finding]:
    if nodes := sorted({host.side[0] for host in inquiry.fabric.hosts.open}):
        message = "rails were slow together, but the surveys that would tell why have not all run"
        yield Finding("inconclusive", nodes, message, RECHECK)
    by_node: dict[str, list[Host]] = defaultdict(list)
    for host in inquiry.fabric.hosts.slow:
        by_node[host.side[0]].append(host)
    if len(by_node) > 1 and 2 * len(by_node) > tested:
        yield _of_hosts(sorted(by_node), inquiry.fabric.hosts.slow, are_most=True)
    else:
        yield from (_of_hosts([node], own, are_most=False) for node, own in sorted(by_node.items()))


def coverage(results: Results) -> Iterator[str]:
    if known := sum(any(leaves) for leaves in results.switches.values()):
        leaves = {leaf for own in results.switches.values() for leaf in own if leaf}
        yield f"{known} of {len(results.nodes)} nodes are on {len(leaves)} known leaf switch(es)."
    if collided := sum(bool(test.speed and test.speed.has_collided) for test in results.tests):
        yield (
            f"{collided} slow test(s) between fast NICs are put down to colliding flows, since "
            "worse ones were fast when retested alone; a slow link among them would not show."
        )
