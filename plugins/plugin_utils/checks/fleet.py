"""Find the nodes that differ from the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..model.checks import Check
from ..model.node import Node
from ..model.text import listed


def _usual_count(counts: Mapping[str, int]) -> tuple[int, int]:
    """The count that most nodes have, and how many have it. Hardware vanishes, so a tie goes up."""
    return max(Counter(counts.values()).items(), key=lambda entry: (entry[1], entry[0]))


def _model(node: Node) -> str | None:
    return next((gpu["name"] for gpu in node.gpus["devices"]), None)


def gpus(fleet: Sequence[Node]) -> Iterator[Check]:
    compared = {n.name: n for n in fleet if n.expected["gpus"] != 0 and not n.gpus["error"]}
    counts = {
        name: len(node.stack["pci_gpus"] if node.in_pod else node.gpus["devices"])
        for name, node in compared.items()
    }
    if len(counts) < 2 or not any(counts.values()):
        return
    usual, holders = _usual_count(counts)
    models = {_model(compared[name]) for name, count in counts.items() if count == usual}
    for name, count in counts.items():
        message = f"has {count} GPU(s), and {holders} other node(s) have {usual}"
        fix = f"find the missing ones, or set nixlops_gpus to {count or 'none'} for this node"
        # A node of another model, or one of two that has no GPU at all, may be meant that way.
        is_alike = _model(compared[name]) in models if count else 2 * holders > len(counts)
        if count == usual:
            yield Check("fleet-gpus", "pass", f"{usual} GPU(s)", node=name)
        elif compared[name].expected["gpus"]:
            yield Check("fleet-gpus", "pass", f"{count} GPU(s), with nixlops_gpus set", node=name)
        elif count < usual and is_alike:
            yield Check("fleet-gpus", "fail", message, fix, name, faulty=True)
        else:
            fix = fix.replace("find the missing ones", "compare the nodes")
            yield Check("fleet-gpus", "warn", message, fix, name)


def ports(fleet: Sequence[Node]) -> Iterator[Check]:
    counts = {node.name: len(node.ports) for node in fleet}
    if len(counts) < 2 or not any(counts.values()):
        return
    usual, holders = _usual_count(counts)
    for name, count in counts.items():
        if count == usual:
            yield Check("fleet-ports", "pass", f"{usual} RDMA port(s)", node=name)
        else:
            message = f"has {count} RDMA port(s), and {holders} other node(s) have {usual}"
            yield Check("fleet-ports", "warn", message, "compare lspci and dmesg of both", name)


def _differing(check: str, fix: str, parts: Mapping[str, Mapping[str, str]]) -> Iterator[Check]:
    """`parts` leads from a part, such as a GPU model, to its version on each node that has it."""
    differences: dict[str, list[str]] = {}
    for part, by_node in parts.items():
        ranked = Counter(by_node.values()).most_common()
        for name, version in by_node.items() if len(by_node) > 1 else ():
            others = [(other, holders) for other, holders in ranked if other != version]
            found = differences.setdefault(name, [])
            # In a tie, nobody is the rest, so both sides differ.
            if others and others[0][1] >= dict(ranked)[version]:
                found.append(f"{part} {version}, and {others[0][1]} node(s) have {others[0][0]}")
    for name, found in differences.items():
        same = Check(check, "pass", "the same as on most nodes", node=name)
        yield replace(same, level="warn", message="; ".join(found), fix=fix) if found else same


def driver(fleet: Sequence[Node]) -> Iterator[Check]:
    versions = {node.name: str(node.stack["driver"]["version"]) for node in fleet if node.has_gpus}
    yield from _differing("fleet-driver", "install one driver on all nodes", {"driver": versions})


def firmware(fleet: Sequence[Node]) -> Iterator[Check]:
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    for node in fleet:
        found = {(f"{gpu['name']} VBIOS", gpu["firmware"]) for gpu in node.stack["gpu_details"]}
        found |= {
            (f"{port['board'] or port['kind']} firmware", port["firmware"]) for port in node.ports
        }
        for part in sorted({part for part, version in found if version}):
            versions = (version for name, version in found if name == part and version)
            parts[part][node.name] = listed(sorted(versions))
    yield from _differing("fleet-firmware", "bring the firmware to one version", parts)
