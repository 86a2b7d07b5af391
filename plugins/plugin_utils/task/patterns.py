"""Host patterns as Ansible reads them, but with no part passed over."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.parsing.dataloader import DataLoader

from ...module_utils.errors import NixlopsError
from ..model.text import listed, suggestion

Groups = Mapping[str, Sequence[str]]


class Matcher:
    """Finds hosts among `nodes`, which messages call `among`."""

    def __init__(self, nodes: Sequence[str], groups: Groups, among: str) -> None:
        self._nodes, self._groups, self._among = dict.fromkeys(nodes), groups, among

    @cached_property
    def _inventory(self) -> InventoryManager:
        """The playbook's own lacks the nodes that a cluster has chosen."""
        inventory = InventoryManager(DataLoader(), parse=False)
        for node in self._nodes:
            inventory.add_host(node, "all")
        for group in self._groups.keys() - {"all"}:
            inventory.add_group(group)
            for node in filter(self._nodes.__contains__, self._groups[group]):
                inventory.add_host(node, group)
        return inventory

    def _found(self, name: str, pattern: str | list[str]) -> list[str]:
        try:
            hosts = self._inventory.get_hosts(pattern)
        except AnsibleError as error:
            raise NixlopsError(f"{name}: {error}") from error
        return [host.name for host in hosts if host.name in self._nodes]

    def _check(self, name: str, term: str) -> None:
        """Ansible would pass over a misspelt part, and leave its nodes untested."""
        bare, adds = term.lstrip("!&"), term[0] not in "!&"
        members = self._groups.get(bare, ()) if adds and bare != "all" else ()
        if outside := [node for node in members if node not in self._nodes]:
            raise NixlopsError(f"{name}: {listed(outside, 3)} of {bare} is not in {self._among}")
        if not (bare and (bare in self._groups or self._found(name, bare))):
            hint = suggestion(bare, [*self._groups, *self._nodes])
            raise NixlopsError(f"{name} names {term}, which matches no node of {self._among}{hint}")

    def matching(self, name: str, patterns: Sequence[str]) -> list[str]:
        """`name` is the variable that holds them."""
        if patterns and all(pattern in self._nodes for pattern in patterns):
            return list(dict.fromkeys(patterns))
        terms = split_host_pattern(list(patterns))
        for term in terms:
            self._check(name, term)
        if not (terms and (chosen := self._found(name, terms))):
            raise NixlopsError(f"{name} leaves no node")
        return chosen
