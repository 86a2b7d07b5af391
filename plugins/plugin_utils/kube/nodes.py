"""Choose a cluster's nodes, and judge whether a worker's pod can run on each."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ...module_utils.contract.names import ARCHITECTURES, RUN_ID, RUN_LABEL
from ..model.checks import Check
from ..model.text import listed
from ..settings.pods import Pods
from .checks import NO_GPUS, condition, is_gpu_node, is_ready
from .manifests import Object, name_of
from .patience import ApiError
from .survey import Listed

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_LAGGING_TAINTS = ("not-ready", "unreachable")


def architecture(node: Object) -> str:
    name: str = node["status"]["nodeInfo"]["architecture"]
    return ARCHITECTURES.get(name, name)


def blocking_taints(node: Object, tolerations: Sequence[Object]) -> Iterator[Object]:
    def tolerates(toleration: Object, taint: Object) -> bool:
        any_value = toleration.get("operator") == "Exists"
        return (
            toleration.get("effect") in (None, "", taint["effect"])
            and (toleration.get("key") == taint["key"] or (any_value and not toleration.get("key")))
            and (any_value or toleration.get("value", "") == taint.get("value", ""))
        )

    for taint in node.get("spec", {}).get("taints") or []:
        harmless = taint["effect"] == "PreferNoSchedule"
        if not (harmless or any(tolerates(toleration, taint) for toleration in tolerations)):
            yield taint


def without_control_plane(nodes: Sequence[Object], tolerations: Sequence[Object]) -> list[Object]:
    return [
        node
        for node in nodes
        if all(taint["key"] != _CONTROL_PLANE for taint in blocking_taints(node, tolerations))
    ]


def by_default(nodes: Sequence[Object], options: Pods) -> list[Object]:
    """The GPU nodes, also broken ones; without GPUs, all but the control plane."""
    if options.with_gpus:
        return [node for node in nodes if is_gpu_node(node, options.gpu_resource)]
    return without_control_plane(nodes, options.tolerations)


def _state(taint: Object) -> str:
    return str(taint["key"].removeprefix("node.kubernetes.io/"))


def is_settling(node: Object) -> bool:
    """The control plane takes these taints off some seconds after the node is Ready."""
    taints = node.get("spec", {}).get("taints") or []
    return is_ready(node) and any(_state(taint) in _LAGGING_TAINTS for taint in taints)


def shares_gpus(node: Object) -> bool:
    """Several of its shares may be one GPU."""
    strategy = node["metadata"].get("labels", {}).get("nvidia.com/gpu.sharing-strategy", "none")
    return bool(strategy != "none")


def other_run(workers: Sequence[Object], token: str) -> str | None:
    """Names the run whose workers were there before ours."""
    staying = (pod for pod in workers if not pod["metadata"].get("deletionTimestamp"))
    first = min(
        (pod for pod in staying if RUN_LABEL in pod["metadata"]["labels"]),
        key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]),
        default=None,
    )
    if first is None or (about := first["metadata"])["labels"][RUN_LABEL] == token:
        return None
    return (
        f"run {about.get('annotations', {}).get(RUN_ID, about['labels'][RUN_LABEL])} is going on "
        f"(pod {about['namespace']}/{about['name']} on {first['spec']['nodeName']}), and "
        "two runs would spoil each other's figures; wait for it, or clean it up"
    )


def amount(quantities: Mapping[str, Any] | None, resource: str) -> Decimal:
    from kubernetes.utils import parse_quantity

    return Decimal(parse_quantity((quantities or {}).get(resource, 0)))


def requested(spec: Object, resource: str) -> Decimal:
    """As the scheduler counts it: an init container runs alone, but for the sidecars before it."""

    def asked(container: Object) -> Decimal:
        return amount(container.get("resources", {}).get("requests"), resource)

    sidecars = peak = Decimal(0)
    for container in spec.get("initContainers") or []:
        peak = max(peak, sidecars + asked(container))
        sidecars += asked(container) if container.get("restartPolicy") == "Always" else 0
    running = sidecars + sum(map(asked, spec["containers"]))
    return max(peak, running, asked(spec)) + amount(spec.get("overhead"), resource)


def _show(resource: str, number: Decimal) -> str:
    in_bytes = resource == "memory" or resource.startswith("hugepages")
    return f"{number / 2**30:.1f}Gi" if in_bytes else f"{float(number):g}"


def _unhealthy(node: Object, spec: Object, options: Pods) -> Iterator[Check]:
    """A pod cannot claim these, so its tests would leave them out."""
    devices = [name for name in spec["containers"][0]["resources"]["requests"] if "/" in name]
    for resource in dict.fromkeys([options.gpu_resource] * options.with_gpus + devices):
        found = amount(node["status"]["allocatable"], resource)
        if found < (installed := amount(node["status"].get("capacity"), resource)):
            kind = "gpu-health" if resource == options.gpu_resource else "resources"
            message = f"{installed - found} of its {installed} {resource} are unhealthy"
            yield Check(kind, "fail", message, "see its device plugin's log", name_of(node), True)


def _resources(node: Object, pods: Listed, spec: Object, options: Pods) -> Iterator[Check]:
    others = [] if isinstance(pods, ApiError) else pods
    for resource in spec["containers"][0]["resources"]["requests"]:
        total, needed = amount(node["status"]["allocatable"], resource), requested(spec, resource)
        held = {
            f"{pod['metadata']['namespace']}/{name_of(pod)}": requested(pod["spec"], resource)
            for pod in others
        }
        free = total - sum(held.values())
        if free >= needed:
            continue
        message = f"{resource}: {_show(resource, needed)} needed, {_show(resource, free)} free"
        fix, is_gpu = "lower it in nixlops_pod_resources", resource == options.gpu_resource
        if total >= needed:
            holders = sorted(filter(held.get, held), key=held.__getitem__, reverse=True)
            message += "; " + listed(f"{pod} holds {_show(resource, held[pod])}" for pod in holders)
            if "/" in resource:
                fix = f"test the free ones with nixlops_pod_resources: {{{resource}: {free}}}"
            fix = "run again once that is free" + f", or {fix}" * (free > 0)
        elif is_gpu:
            fix = f"repair the node's driver and device plugin, {NO_GPUS}"
        elif "/" in resource:
            fix = "repair the node's device plugin, or set nixlops_rdma_resource"
        # A node that has never had an RDMA resource may be of another kind.
        has_lost = is_gpu or ("/" in resource and resource in node["status"].get("capacity", {}))
        yield Check("resources", "fail", message, fix, name_of(node), has_lost and not total)


def check(
    node: Object, pods: Listed, spec: Object, options: Pods, expected_gpus: int | None
) -> Iterator[Check]:
    name = node["metadata"]["name"]
    if not is_ready(node):
        cause = condition(node, "Ready").get("message", "it has not reported")
        # Unknown means only that the control plane does not hear from it.
        says_so = condition(node, "Ready").get("status") == "False"
        yield Check("node", "fail", f"not Ready: {cause}", "repair its kubelet", name, says_so)
    blocking = list(blocking_taints(node, spec["tolerations"]))
    for taint in blocking:
        if _state(taint) == "unschedulable":
            fix = f"kubectl uncordon {name}, or add {taint['key']} to nixlops_tolerations"
            yield Check("node", "fail", "cordoned", fix, name)
        elif _state(taint) not in _LAGGING_TAINTS:
            message = f"has the taint {taint['key']}={taint.get('value', '')}:{taint['effect']}"
            yield Check("node", "fail", message, "add it to nixlops_tolerations", name)
        elif is_ready(node):
            message = f"is Ready, but still has the taint {taint['key']}"
            yield Check("node", "fail", message, "wait until the cluster has removed it", name)
    found = amount(node["status"]["allocatable"], options.gpu_resource)
    yield from _unhealthy(node, spec, options)
    if expected_gpus and found != expected_gpus:
        message = f"offers {found} GPU(s), but nixlops_gpus is {expected_gpus}"
        yield Check("resources", "fail", message, "see its device plugin's log", name, faulty=True)
    yield from _resources(node, pods, spec, options)
