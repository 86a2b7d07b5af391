"""Each port's leaf switch, and the order of the nodes that follows from it."""

from collections.abc import Mapping

from ...module_utils.contract.schedule import Plan
from ..model.records import Inspection
from ..settings.switches import OFF
from . import seats, stated_switches
from .leaves import shown
from .wiring import Wiring


def place(plan: Plan, inspections: Mapping[str, Inspection]) -> None:
    has_links = any("target" in case["roles"] for case in plan["cases"])
    nodes = [
        Wiring(node, inspections[node["name"]])
        for node in plan["nodes"]
        if has_links and inspections[node["name"]]["fabric"].get("switch") != OFF
    ]
    found = stated_switches.of_nodes(nodes)
    leaves = {node["name"]: found.get(node["name"], []) for node in plan["nodes"]}
    names = shown(leaf for own in leaves.values() for leaf in own if leaf)
    for node in plan["nodes"]:
        if any(own := leaves[node["name"]]):
            each = own if len(set(own)) > 1 else own[:1]
            node["switches"] = [names[leaf] if leaf else None for leaf in each]
    plan["seats"] = seats.in_order(leaves, {}, {})
