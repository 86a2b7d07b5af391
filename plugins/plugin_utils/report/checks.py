"""The checks of all nodes, as one table and as lines of the verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..checks.model import Check, listed
from .terminal import printable, table

_WORST_LAST = ("pass", "waived", "warn", "fail")


def check_rows(checks: Sequence[Check], node_count: int) -> Iterator[tuple[str, str, str, str]]:
    """Nodes with the same finding share a row, so that the odd one stands out."""
    nodes: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for check in sorted(checks, key=lambda check: _WORST_LAST.index(check.level)):
        nodes[check.level, check.id, check.text] += [check.node] if check.node else []
    for (level, name, text), names in nodes.items():
        shown = listed(names, 3)
        if len(set(names)) == node_count > 1:
            shown = f"all {node_count}"
        elif level == "pass" and len(names) > 3:
            shown = f"{len(names)} of {node_count}"
        yield level, name, shown, " ".join(text.split())


def checks_text(checks: Sequence[Check], node_count: int) -> str:
    rows = [("status", "check", "node", "finding"), *check_rows(checks, node_count)]
    return printable("\n".join(table(rows)))


def reservations(checks: Sequence[Check]) -> Iterator[str]:
    """A pass must say what it has overlooked."""
    for level, heading in (("warn", "Checks that warned"), ("waived", "Checks that were waived")):
        nodes: dict[str, list[str]] = defaultdict(list)
        for check in checks:
            if check.level == level:
                nodes[check.id].append(check.node or "the cluster")
        if nodes:
            parts = (f"{name} on {listed(names, 3)}" for name, names in nodes.items())
            yield f"{heading}: {'; '.join(parts)}."
