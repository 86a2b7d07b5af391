"""The load patterns of a run."""

from collections.abc import Mapping

from ...module_utils.contract.schedule import Plan
from ..model.records import Inspection
from ..settings.groups import Settings


def add(plan: Plan, settings: Settings, inspections: Mapping[str, Inspection]) -> None:
    pass
