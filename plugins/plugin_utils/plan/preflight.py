"""What keeps a node from running the tests at all. Unlike a check, none of it can be waived."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.names import GO_ARCHITECTURES
from ...module_utils.node.facts import NodeFacts
from ...module_utils.schedule import Case
from ...module_utils.signatures import DISK_FULL
from ...module_utils.workload import process_roles

_MIN_FREE_BYTES = 1 << 20
MEMORY_SHARE = 0.9  # the rest stays with the node


def architecture_problems(architecture: str) -> Iterator[str]:
    if architecture not in GO_ARCHITECTURES:
        yield f"NIXL runs on {' and '.join(GO_ARCHITECTURES)}, not {architecture}"


def node_problems(facts: NodeFacts) -> Iterator[str]:
    yield from architecture_problems(facts["architecture"])
    if facts["python_version"] < [3, 9]:
        yield f"{facts['python']} is older than Python 3.9; set ansible_python_interpreter"
    if not facts["work_dir_writable"]:
        yield f"nixlops_work_dir {facts['work_dir']} is not a writable folder"
    elif facts["stack"]["free_bytes"].get(facts["work_dir"], _MIN_FREE_BYTES) < _MIN_FREE_BYTES:
        yield f"{DISK_FULL}: make room in nixlops_work_dir {facts['work_dir']}"


def engine_problems(facts: NodeFacts, engine: str) -> Iterator[str]:
    error = facts["nixlbench"]["error"] if engine == "nixlbench" else facts["probe"]["error"]
    if error:
        yield error


def bytes_needed(options: Mapping[str, Any], memory: str, both_sides: bool) -> int:
    """Every process allocates the whole buffer; with VRAM, each on a GPU of its own."""
    roles = process_roles(options)
    processes = [
        roles.count(role) if memory == "DRAM" else 1
        for role in set(roles)
        if options[f"{role}_seg_type"] == memory
    ]
    buffer: int = options["total_buffer_size"]
    return buffer * (sum(processes) if both_sides else max(processes, default=0))


def memory_problems(
    facts: NodeFacts, cases: Sequence[Case], both_sides: bool, nodes_on_machine: int
) -> Iterator[str]:
    gpus = facts["gpus"]["devices"]
    available = {"DRAM": facts["memory_bytes"] // nodes_on_machine}
    gpu_sizes = [gpu["memory_bytes"] for gpu in gpus if gpu["memory_bytes"]]
    if gpus:
        available["VRAM"] = min(gpu_sizes, default=available["DRAM"])
    for case in cases:
        if case["skip"] or min(case["gpus"].values()) > len(gpus):
            continue
        for memory, free in available.items():
            # Huge pages are set aside beforehand, and are no part of the available memory.
            reserved = memory == "DRAM" and case["options"].get("use_hugepages")
            needed = bytes_needed(case["effective"], memory, both_sides)
            if needed > MEMORY_SHARE * free and not reserved:
                yield (
                    f"not enough memory: {case['name']} needs {needed / 1e9:.1f} GB of {memory}, "
                    f"and {free / 1e9:.1f} GB is available; lower total_buffer_size"
                )
                return
