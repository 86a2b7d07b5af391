"""Which nodes get fake GPUs. One with real GPUs never does."""

import re
from collections.abc import Sequence

from ....module_utils.contract.names import GPU_LABEL
from ....module_utils.errors import NixlopsError
from ...kube import nodes
from ...kube.checks import has_fake_gpus, is_ready
from ...kube.manifests import Object
from ...model.text import suggestion

_GPU_LABELS = (
    GPU_LABEL,
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/amd-gpu",
    "intel.feature.node.kubernetes.io/gpu",
)
_GPU_RESOURCE = re.compile(r"nvidia\.com/(gpu|mig-).*|amd\.com/gpu.*|gpu\.intel\.com/.*")


def amount(node: Object, kind: str, resource: str) -> int:
    """`kind` is capacity or allocatable."""
    return int(nodes.amount(node["status"].get(kind), resource))


def real_sign(node: Object, resource: str, faked: str | None) -> str | None:
    """`faked` is the resource that our plugin offers so far."""
    labels = node["metadata"].get("labels", {})
    for label in _GPU_LABELS:
        if labels.get(label) == "true":
            return f"the label {label}"
    for name in node["status"].get("capacity", {}):
        is_gpu = name == resource or _GPU_RESOURCE.fullmatch(name)
        if (
            is_gpu
            and amount(node, "capacity", name)
            and not (has_fake_gpus(node) and name == faked)
        ):
            return f"{name} in its capacity"
    return None


def choose(
    listed: Sequence[Object], named: Sequence[str], tolerations: Sequence[Object], is_selected: bool
) -> list[Object]:
    by_name = {node["metadata"]["name"]: node for node in listed}
    for name in named:
        if name not in by_name:
            where = "that matches nixlops_node_selector" if is_selected else "in the cluster"
            raise NixlopsError(f"there is no node {name} {where}{suggestion(name, by_name)}")
    chosen = [by_name[name] for name in named] or list(listed)
    if not (named or is_selected):
        chosen = nodes.without_control_plane(listed, tolerations)
    if not chosen:
        raise NixlopsError("there is no node for fake GPUs; see nixlops_node_selector")
    return chosen


def check(
    chosen: Sequence[Object], resource: str, faked: str | None, tolerations: Sequence[Object]
) -> None:
    obstacles = []
    for node in chosen:
        name, taints = node["metadata"]["name"], nodes.blocking_taints(node, tolerations)
        # A DaemonSet tolerates a cordon by itself.
        keys = [t["key"] for t in taints if t["key"] != "node.kubernetes.io/unschedulable"]
        if sign := real_sign(node, resource, faked):
            obstacles.append(f"{name} has real GPUs ({sign})")
        elif not is_ready(node):
            obstacles.append(f"{name} is not Ready")
        elif keys:
            obstacles.append(f"{name} has the taint {keys[0]}, which nixlops_tolerations lacks")
    if obstacles:
        raise NixlopsError(
            f"nothing was changed: {'; '.join(obstacles)}. Choose nodes with nixlops_node_selector"
        )
