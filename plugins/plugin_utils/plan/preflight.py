"""What keeps a node from running the tests at all. Unlike a check, none of it can be waived."""

from collections.abc import Iterator, Sequence

from ...module_utils.contract.names import GO_ARCHITECTURES
from ...module_utils.contract.schedule import Case
from ...module_utils.contract.signatures import DISK_FULL
from ...module_utils.contract.workload import MEMORY_SHARE, bytes_needed
from ...module_utils.facts.node import NodeFacts

_MIN_FREE_BYTES = 1 << 20
_OF_POOL = "nixlops_kv_tokens or nixlops_kv_in_flight, since a pool holds twice what is in flight"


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


def memory_problems(
    facts: NodeFacts, cases: Sequence[Case], both_sides: bool, nodes_on_machine: int
) -> Iterator[str]:
    gpus = facts["gpus"]["devices"]
    available = {"DRAM": facts["memory_bytes"] // nodes_on_machine}
    gpu_sizes = [gpu["memory_bytes"] for gpu in gpus if gpu["memory_bytes"]]
    # A serving engine that is still loaded holds most of it.
    uuids = {gpu["uuid"] for gpu in gpus}
    details = (own for own in facts["stack"]["gpu_details"] if own["uuid"] in uuids)
    gpu_sizes += [free for own in details if (free := own.get("free_bytes")) is not None]
    if gpus:
        available["VRAM"] = min(gpu_sizes, default=available["DRAM"])
    for case in cases:
        if case["skip"] or min(case["gpus"].values()) > len(gpus):
            continue
        for memory, free in available.items():
            # Huge pages are set aside beforehand, and are no part of the available memory.
            reserved = memory == "DRAM" and case["options"].get("use_hugepages")
            needed = bytes_needed(case["effective"], memory, both_sides)
            size = _OF_POOL if "kv" in case["effective"] else "total_buffer_size"
            if needed > MEMORY_SHARE * free and not reserved:
                yield (
                    f"not enough memory: {case['name']} needs {needed / 1e9:.1f} GB of {memory}, "
                    f"and {free / 1e9:.1f} GB is available; lower {size}"
                )
                return
