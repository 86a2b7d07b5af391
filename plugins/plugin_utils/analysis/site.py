"""What the verdict must know of a plan."""

from collections.abc import Collection

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Plan
from ..model.results import TestResult
from ..verdict.edges import Layer
from ..verdict.inquiry import Site


def of_plan(plan: Plan, left_out: Collection[str], has_surveys: bool = True) -> Site:
    cases = {case["name"]: case for case in plan["cases"]}
    nodes = {node["name"]: node for node in plan["nodes"]}

    def able(layer: Layer) -> list[str]:
        case = cases[layer.case]
        rails = {r for role in case["gpus"] for r in schedule.rails_of(case, layer.rail, role)}
        return [
            name
            for name in plan.get("seats", nodes)
            if name not in left_out
            and layer.clique in (None, nodes[name].get("clique"))
            and nodes[name]["gpus"] >= max(case["gpus"].values())
            and all(schedule.has_rail(nodes[name], rail) for rail in rails)
        ]

    def together(layer: Layer) -> list[int]:
        groups = cases[layer.case].get("together", ())
        return next((group for group in groups if layer.rail in group), [])

    def clique(test: TestResult) -> str | None:
        return nodes[test.nodes[0]]["clique"] if cases[test.case].get("within_clique") else None

    return Site(able, together, has_surveys, clique)
