"""Each port's leaf switch, and the order of the nodes that follows from it."""

from collections.abc import Mapping

from ...module_utils.contract.schedule import Plan
from ..model.records import Inspection


def place(plan: Plan, inspections: Mapping[str, Inspection]) -> None:
    plan["seats"] = [node["name"] for node in plan["nodes"]]
