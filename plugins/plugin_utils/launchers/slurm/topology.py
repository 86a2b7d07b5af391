"""Where `scontrol show topology` puts each node."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ....module_utils.errors import NixlopsError, about
from ...model.records import Position
from ...model.text import listed, printable
from ...settings.switches import WAY_OUT
from ...task.task import Task
from . import hostlist

_SOURCE = "Slurm"
_BLOCK = "block "  # before its name, since a block need not be one switch
_NONE = "No topology information available"


def _fields(line: str) -> dict[str, str]:
    pairs = [word.partition("=") for word in line.split()]
    kind, _, name = pairs[0]
    is_named = name and re.fullmatch(r"\w+name|aggregatedblock", kind.lower())
    fields = {key.lower(): value for key, equals, value in pairs if equals}
    if not is_named or len(fields) < len(pairs):
        raise NixlopsError("it describes no switch or block")
    return fields


def _names(hostnames: str | None) -> list[str]:
    return hostlist.expand(hostnames) if hostnames and hostnames != "(null)" else []


class _Topology:
    def __init__(self, lines: Iterable[str]) -> None:
        self._members: dict[str, list[str]] = {}  # of each leaf and block
        self._parents: dict[str, set[str]] = defaultdict(set)
        self._leaves: dict[str, list[str]] = defaultdict(list)  # of each node
        for line in lines:
            if line.strip() and _NONE not in line:
                with about(f"the line {printable(line.strip()[:120])!r}"):
                    self._add(_fields(line))
        self._single = Counter(own[0] for own in self._leaves.values() if len(own) == 1)

    def _add(self, fields: Mapping[str, str]) -> None:
        """Aggregated blocks, rings and tori say nothing of switches."""
        kind, name = next(iter(fields.items()))
        if kind == "switchname" and (children := _names(fields.get("switches"))):
            for child in children:
                self._parents[child].add(name)
        elif kind in ("switchname", "blockname") and fields.get("level", "0") == "0":
            name = _BLOCK * (kind == "blockname") + name
            if name in self._members:
                raise NixlopsError("an earlier line has the same name")
            self._members[name] = list(dict.fromkeys(_names(fields.get("nodes"))))
            for node in self._members[name]:
                self._leaves[node].append(name)

    def _above(self, leaves: Collection[str]) -> list[str]:
        """In a fat tree a leaf has several parents, and the first stands for them."""
        way: list[str] = []
        while leaves := {parent for name in leaves for parent in self._parents[name]}:
            if len(way) > len(self._parents):
                raise NixlopsError(f"the switch {printable(min(leaves))} is above itself")
            way.insert(0, min(leaves))
        return way

    def position(self, node: str) -> Position | None:
        if not (leaves := self._leaves.get(node)):
            return None
        if len(leaves) > 1 and any(leaf.startswith(_BLOCK) for leaf in leaves):
            raise NixlopsError(f"{node} is in each of {printable(listed(leaves))}")
        found = Position(source=_SOURCE, above=self._above(leaves), leaves=leaves)
        # Ranges that overlap by mistake, unlike rails, leave most nodes of each leaf under one.
        if len(leaves) > 1 and all(2 * self._single[x] >= len(self._members[x]) for x in leaves):
            found["straddles"] = True
        return found


def read(lines: Iterable[str], nodes: Iterable[str]) -> dict[str, Position]:
    topology = _Topology(lines)
    return {node: found for node in nodes if (found := topology.position(node))}


def positions(task: Task, lines: Sequence[str]) -> dict[str, Position]:
    """Of the run's nodes, as far as those are known yet."""
    nodes = task.run.healthy_nodes()
    try:
        return read(lines, nodes) if task.settings.tests_links else {}
    except NixlopsError as error:
        if all(own.settings.links.switch for own in [*map(task.on, nodes)] or [task]):
            return {}
        raise NixlopsError(f"scontrol show topology cannot be used: {error}; {WAY_OUT}") from error
