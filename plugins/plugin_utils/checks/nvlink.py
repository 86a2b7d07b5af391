"""GPUs that have lost NVLinks, against the node's other GPUs and against nodes like it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ..model.checks import Check
from ..model.node import Node
from ..model.text import listed

_FIX = "see nvidia-smi nvlink -s and the Xid lines in dmesg; reset the GPUs, or reboot"


def _links(node: Node) -> dict[str, int]:
    """Each GPU's NVLinks, summed over the GPUs that they reach."""
    return {
        gpu: sum(int(kind[2:]) for kind in kinds.values() if kind.startswith("NV"))
        for gpu, kinds in node.stack["topology"]["links"].items()
    }


def _applies(node: Node) -> bool:
    """MIG turns NVLink off."""
    is_partitioned = any(gpu["mig_mode"] == "Enabled" for gpu in node.stack["gpu_details"])
    return len(node.gpus["devices"]) > 1 and not (is_partitioned or node.stack["mig"])


def _design(node: Node) -> Hashable:
    """Bridges join only some GPUs, so it matters which of them a pod or job holds."""
    seen = len(node.gpus["devices"])
    is_part = seen < len(node.stack["pci_gpus"]) and not node.stack["nvswitches"]
    held = tuple(gpu["bus_id"] for gpu in node.stack["gpu_details"]) if is_part else seen
    return node.gpus["devices"][0]["name"], held


class Peers:
    def __init__(self, fleet: Sequence[Node]) -> None:
        self._totals: dict[Hashable, Counter[int]] = defaultdict(Counter)
        for node in filter(_applies, fleet):
            if links := _links(node):
                self._totals[_design(node)][sum(links.values())] += 1

    def links(self, node: Node) -> Iterator[Check]:
        if not _applies(node):
            return
        if not (links := _links(node)):
            message = "not checked: nvidia-smi topo -m is unreadable"
            yield Check("nvlink", "warn", message, "run that on the node to see why")
            return
        total, most = sum(links.values()), max(links.values())
        others = self._totals[_design(node)] - Counter([total])
        richer = sum(count for other, count in others.items() if other > total)
        poorest = listed(gpu for gpu, count in links.items() if count == min(links.values()))
        is_uneven = min(links.values()) < most
        if richer and 2 * richer >= others.total():
            message = f"fewer NVLinks than on other nodes: {poorest}"
            yield Check("nvlink", "fail", message, _FIX, faulty=True)
        elif node.stack["nvswitches"] and (is_uneven or not most):
            message = f"the NVSwitches do not join all GPUs alike: {poorest}"
            yield Check("nvlink", "fail", message, _FIX, faulty=True)
        elif is_uneven or richer:
            message = f"fewer NVLinks than some other GPUs: {poorest}"
            yield Check("nvlink", "warn", message, f"unless it is built so, {_FIX}")
        elif most:
            yield Check("nvlink", "pass", "no GPU has fewer links than its peers")
