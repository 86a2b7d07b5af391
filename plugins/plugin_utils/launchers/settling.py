"""Settle on a run's nodes, once the inventory or the cluster has named them."""

from collections.abc import Collection
from typing import Any

from ...module_utils.errors import NixlopsError
from ..analysis import suspects
from ..model.records import Suspects
from ..model.text import listed
from ..task import selection
from ..task.task import Task


def settle(
    task: Task,
    inventory: list[str],
    nodes: list[str],
    chosen: Suspects | None,
    out_of_service: Collection[str] = (),
) -> dict[str, Any]:
    """What run.json is to hold. Beside named suspects, only their peers take part.

    A resumed run has `chosen` them already.
    """
    everyone = {"inventory": inventory, "nodes": nodes}
    if task.settings.is_elastic or not nodes:
        return everyone
    selection.check(task, inventory, nodes)
    if not (named := selection.suspects(task, inventory)):
        return everyone
    if absent := sorted(set(named).difference(nodes)):
        raise NixlopsError(f"nixlops_suspects names {listed(absent)}, which this play leaves out")
    fit = [node for node in nodes if node in named or node not in out_of_service]
    chosen = chosen or suspects.with_peers(named, fit, task.settings.output.folder)
    members = {*chosen["nodes"], *chosen["healthy"]}
    return {**everyone, "nodes": list(filter(members.__contains__, nodes)), "suspects": chosen}
