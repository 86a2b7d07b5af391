"""Judge a node's facts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...module_utils.node.facts import NodeFacts
from ...module_utils.schedule import Case

_ARCHITECTURES = ("x86_64", "aarch64")
_MEMORY_SHARE = 0.9  # the rest stays with the node


class Problem(NamedTuple):
    message: str
    # A fault of the node fails a run; a mistake in the set-up alone means that it could not run.
    faulty: bool = False


def node_problems(facts: NodeFacts, expected_gpus: int | None) -> Iterator[Problem]:
    if facts["architecture"] not in _ARCHITECTURES:
        yield Problem(f"NIXL runs on {' and '.join(_ARCHITECTURES)}, not {facts['architecture']}")
    if facts["python_version"] < [3, 9]:
        yield Problem(f"{facts['python']} is older than Python 3.9; set ansible_python_interpreter")
    if not facts["work_dir_writable"]:
        yield Problem(f"nixlops_work_dir {facts['work_dir']} is not a writable folder")
    found = len(facts["gpus"]["devices"])
    if facts["gpus"]["error"]:
        advice = "repair it, or set nixlops_gpus=none to test host memory only"
        yield Problem(f"broken GPU driver: {facts['gpus']['error']}; {advice}", faulty=True)
    elif expected_gpus and found != expected_gpus:
        yield Problem(f"has {found} GPU(s), but nixlops_gpus is {expected_gpus}", faulty=True)


def engine_problems(facts: NodeFacts, engine: str) -> Iterator[Problem]:
    error = facts["nixlbench"]["error"] if engine == "nixlbench" else facts["probe"]["error"]
    if error:
        yield Problem(error)


def _bytes_needed(case: Case, memory: str, both_sides: bool) -> int:
    """Every process allocates the whole buffer; with VRAM, each on a GPU of its own."""
    processes = [
        case["roles"].count(role) if memory == "DRAM" else 1
        for role in case["gpus"]
        if case["effective"][f"{role}_seg_type"] == memory
    ]
    buffer: int = case["effective"]["total_buffer_size"]
    return buffer * (sum(processes) if both_sides else max(processes, default=0))


def memory_problems(
    facts: NodeFacts, cases: Sequence[Case], both_sides: bool, nodes_on_machine: int
) -> Iterator[Problem]:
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
            needed = _bytes_needed(case, memory, both_sides)
            if needed > _MEMORY_SHARE * free and not reserved:
                yield Problem(
                    f"not enough memory: {case['name']} needs {needed / 1e9:.1f} GB of {memory}, "
                    f"and {free / 1e9:.1f} GB is available; lower total_buffer_size"
                )
                return
