"""The checks of all nodes, as one table and as lines of the verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..model.checks import Check
from ..model.text import listed, printable, table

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
