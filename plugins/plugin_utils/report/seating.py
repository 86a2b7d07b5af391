"""The order of nodes in maps and tables: switch by switch."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..model.results import Results

_Leaves = tuple[str | None, ...]


def natural(name: str) -> list[str]:
    """Sorts n2 before n10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


@dataclass
class Group:
    """Nodes with the same leaves, or else those that one `switch` finding names."""

    leaves: _Leaves  # for each of the rails that were asked for
    inferred: str | None  # stands for a name where no leaf is known
    nodes: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        names = list(dict.fromkeys(filter(None, self.leaves)))
        if not names:
            return self.inferred or "switch unknown"
        return f"{names[0]} +{len(names) - 1}" if len(names) > 1 else names[0]

    @property
    def is_known(self) -> bool:
        return bool(self.inferred or any(self.leaves))


def in_order(results: Results, nodes: Collection[str]) -> list[str]:
    """That of the inventory, as far as it is known."""
    others = sorted((node for node in nodes if node not in results.nodes), key=natural)
    return [*(node for node in results.nodes if node in nodes), *others]


def groups(results: Results, nodes: Sequence[str], rails: Sequence[int | None]) -> list[Group]:
    findings = [
        finding
        for finding in results.findings
        if finding.kind == "switch"
        and (not finding.rails or {None, *finding.rails} & {*rails})
        and not set(nodes) <= set(finding.nodes)  # one of the whole fabric sets nobody apart
    ]
    # A node behind two bad switches sits with the first.
    behind = {node: n for n, each in reversed(list(enumerate(findings))) for node in each.nodes}
    found: dict[tuple[_Leaves, int | None], Group] = {}
    for node in nodes:
        leaves = tuple(results.switch_of(node, rail) for rail in rails)
        number = None if any(leaves) else behind.get(node)
        inferred = None if number is None else f"inferred {number + 1}"
        found.setdefault((leaves, number), Group(leaves, inferred)).nodes.append(node)
    ordered = sorted(
        found.values(), key=lambda g: (not g.is_known, not any(g.leaves), natural(g.label))
    )
    # Where labels are partial, a finding spans several groups. They move up to its first.
    blocks: dict[object, list[Group]] = {}
    for group in ordered:
        number = next((behind[node] for node in group.nodes if node in behind), None)
        block = blocks.setdefault(("alone", id(group)) if number is None else number, [])
        group.nodes.sort(key=lambda node: (node in behind) != bool(block))
        block.append(group)
    return [group for block in blocks.values() for group in block]
