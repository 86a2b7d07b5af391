"""Each port's leaf switch, and the order of the nodes that follows from it."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from ...module_utils.contract.schedule import Plan
from ...module_utils.errors import NixlopsError
from ..model.records import Inspection, Position
from ..model.text import listed, printable
from ..settings.switches import OFF, WAY_OUT
from . import heard_switches, seats, stated_switches
from .leaves import Leaf, joined, shown
from .wiring import Wiring

_Told = dict[str, list[list[Leaf]]]  # what the sources say of each node's rails, the best first


def _leaf(position: Position | None) -> Leaf | None:
    if not (position and position["leaves"]):
        return None
    return Leaf(position["source"], joined(position["leaves"]), "/".join(position["above"]))


def _check_overlap(node: Wiring, position: Position) -> None:
    if position.get("straddles") and node.cables < len(position["leaves"]):
        raise NixlopsError(
            f"{position['source']}'s topology has {node.name} under the leaves "
            f"{printable(listed(position['leaves']))}, whose other nodes are under one, "
            f"and it lacks a port for each; {WAY_OUT}"
        )


def _told(nodes: Sequence[Wiring]) -> _Told:
    sources = stated_switches.of_nodes(nodes), heard_switches.of_nodes(nodes)
    told = {}
    for node in nodes:
        of_rails = zip(*(own[node.name] for own in sources if node.name in own), strict=True)
        rails = [list(filter(None, leaves)) for leaves in of_rails]
        position = node.inspection.get("position")
        if position and not (all(rails) or "switch" in node.inspection["fabric"]):
            _check_overlap(node, position)
        told[node.name] = [[*leaves, *filter(None, [_leaf(position)])] for leaves in rails]
    return told


def _is_named_alike(one: Leaf, other: Leaf) -> bool:
    """With or without its domain."""
    short, long = sorted((f"{leaf.name.casefold()}." for leaf in (one, other)), key=len)
    return long.startswith(short)


def _chosen(told: _Told) -> dict[str, list[Leaf | None]]:
    """A name in two sources is one switch only if both give it for the same port."""
    better: dict[Leaf, Leaf] = {}
    for leaves in dict.fromkeys(tuple(leaves) for rails in told.values() for leaves in rails):
        for first, second in combinations(leaves, 2):
            if _is_named_alike(first, second):
                better.setdefault(second, first)

    def best(leaf: Leaf) -> Leaf:
        return best(better[leaf]) if leaf in better else leaf

    return {node: [best(own[0]) if own else None for own in rails] for node, rails in told.items()}


def place(plan: Plan, inspections: Mapping[str, Inspection]) -> None:
    has_links = any("target" in case["roles"] for case in plan["cases"])
    nodes = [
        Wiring(node, inspections[node["name"]])
        for node in plan["nodes"]
        if has_links and inspections[node["name"]]["fabric"].get("switch") != OFF
    ]
    chosen = _chosen(_told(nodes))
    leaves = {node["name"]: chosen.get(node["name"], []) for node in plan["nodes"]}
    names = shown(leaf for own in leaves.values() for leaf in own if leaf)
    for node in plan["nodes"]:
        if any(own := leaves[node["name"]]):
            each = own if len(set(own)) > 1 else own[:1]
            node["switches"] = [names[leaf] if leaf else None for leaf in each]
    positions = {n.name: n.inspection["position"] for n in nodes if "position" in n.inspection}
    plan["seats"] = seats.in_order(leaves, positions)
