"""What the verdict must know of a plan."""

from collections.abc import Collection

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Plan
from ..verdict.edges import Layer
from ..verdict.inquiry import Site


def of_plan(plan: Plan, left_out: Collection[str]) -> Site:
    cases = {case["name"]: case for case in plan["cases"]}
    nodes = {node["name"]: node for node in plan["nodes"]}
    cliques = {name: node["clique"] for name, node in nodes.items() if "clique" in node}

    def able(layer: Layer) -> list[str]:
        return [
            name
            for name in plan.get("seats", nodes)
            if name not in left_out
            and nodes[name]["gpus"] >= max(cases[layer.case]["gpus"].values())
            and (layer.rail is None or schedule.has_rail(nodes[name], layer.rail))
        ]

    def together(layer: Layer) -> list[int]:
        groups = cases[layer.case].get("together", ())
        return next((group for group in groups if layer.rail in group), [])

    return Site(
        able, together, lambda layer: cliques if cases[layer.case].get("within_clique") else None
    )
