"""The nodes that `nixlops_kv_prefill` and `nixlops_kv_decode` name, as Ansible reads patterns."""

from collections.abc import Mapping, Sequence

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.parsing.dataloader import DataLoader

from ...module_utils.errors import NixlopsError
from ..model.text import listed, suggestion
from ..plan.hand_overs import Sides
from .task import GROUP, Task

Groups = Mapping[str, Sequence[str]]


def _inventory(nodes: Sequence[str], groups: Groups) -> InventoryManager:
    """The playbook's own lacks the nodes that a cluster has chosen."""
    inventory, known = InventoryManager(DataLoader(), parse=False), set(nodes)
    for node in nodes:
        inventory.add_host(node, "all")
    for group in groups.keys() - {"all", GROUP}:
        inventory.add_group(group)
        for node in filter(known.__contains__, groups[group]):
            inventory.add_host(node, group)
    inventory.add_group(GROUP)
    for node in nodes:
        inventory.add_host(node, GROUP)
    return inventory


def matching(name: str, patterns: Sequence[str], nodes: Sequence[str], groups: Groups) -> list[str]:
    """Ansible would pass over a misspelt part, and leave its nodes untested."""
    inventory, known = _inventory(nodes, groups), set(nodes)

    def found(pattern: str | list[str]) -> list[str]:
        try:
            return [host.name for host in inventory.get_hosts(pattern) if host.name in known]
        except AnsibleError as error:
            raise NixlopsError(f"{name}: {error}") from error

    terms = split_host_pattern(list(patterns))
    for term in terms:
        bare, adds = term.lstrip("!&"), term[0] not in "!&"
        is_own_group = adds and bare in groups and bare not in ("all", GROUP)
        if is_own_group and (outside := [node for node in groups[bare] if node not in known]):
            raise NixlopsError(f"{name}: {listed(outside, 3)} of {bare} is not in {GROUP}")
        if not (bare and (bare in groups or found(bare))):
            hint = suggestion(bare, [*groups, *nodes])
            raise NixlopsError(f"{name} names {term}, which matches no node of {GROUP}{hint}")
    if not (chosen := found(terms)):
        raise NixlopsError(f"{name} leaves no node")
    return chosen


def of_task(task: Task, nodes: Sequence[str]) -> Sides | None:
    """A side that is not given has all the other nodes."""
    kv = task.settings.tests.kv
    if not (kv and task.settings.tests.has_sides):
        return None
    groups = {str(name): task.group(name) for name in task.play.variables["groups"]}
    prefill, decode = (
        matching(f"nixlops_kv_{side}", patterns, nodes, groups) if patterns else []
        for side, patterns in (("prefill", kv.prefill), ("decode", kv.decode))
    )
    named = {*prefill, *decode}
    others = [node for node in nodes if node not in named]
    sides = Sides(prefill or others, decode or others)
    if len(nodes) > 1 and not (all(sides) and len({*sides.prefill, *sides.decode}) > 1):
        raise NixlopsError(
            "nixlops_kv_prefill and nixlops_kv_decode leave no prefill node "
            "with another node to decode"
        )
    return sides
