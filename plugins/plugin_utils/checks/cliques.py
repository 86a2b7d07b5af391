"""Whether a node can take part in the tests over NVLink between nodes."""

from collections.abc import Iterator, Sequence

from ..model import nvlink
from ..model.checks import Check
from ..model.node import Node

_FIX = "unless that is by design, compare ClusterUUID and CliqueId in nvidia-smi -q"


def imex(node: Node) -> Iterator[Check]:
    stack = node.stack
    if not (stack.get("clique") or any(gpu["nvlink_cluster"] for gpu in stack["gpu_details"])):
        return
    if lack := nvlink.imex_lack(stack):
        yield Check("imex", "warn", f"NVLink between nodes cannot be used: {lack}", nvlink.IMEX_FIX)
    else:
        yield Check("imex", "pass", f"{stack['imex_channels']} channel(s)")


class Peers:
    def __init__(self, fleet: Sequence[Node]) -> None:
        self._shared = nvlink.shared({node.name: node.stack.get("clique") for node in fleet})

    def clique(self, node: Node) -> Iterator[Check]:
        gpus, untested = node.stack["gpu_details"], "NVLink to other nodes is not tested"
        if len({gpu.get("clique") for gpu in gpus}) > 1:
            yield Check("clique", "warn", f"{untested}: its GPUs are in different cliques", _FIX)
        elif node.name in self._shared:
            yield Check("clique", "pass", "other nodes share its NVLink clique")
        elif self._shared and any(gpu.get("is_on_c2c") for gpu in gpus):
            yield Check("clique", "warn", f"{untested}: no other node is in its clique", _FIX)
