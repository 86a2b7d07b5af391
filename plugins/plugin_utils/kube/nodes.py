"""Choose a cluster's nodes, and judge whether a worker's pod can run on each."""

import fnmatch
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ...module_utils.contract.names import ARCHITECTURES, RUN_ID, RUN_LABEL
from ..model.checks import Check
from ..settings.pods import Pods
from ..settings.profiles import PROFILES
from .api import ApiError
from .checks import NO_GPUS, condition, is_gpu_node, is_ready, offers
from .manifests import Object
from .survey import Listed

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_STATE_TAINTS = ("not-ready", "unreachable", "unschedulable")  # each has a check of its own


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


def _most_offered(nodes: Sequence[Object], patterns: Iterable[str]) -> str | None:
    offered = Counter(
        name
        for node in nodes
        for name in sorted(node["status"]["allocatable"])
        if offers(node, name)
    )
    names = [name for name, _ in offered.most_common()]
    return next((name for p in patterns for name in fnmatch.filter(names, p)), None)


def rdma_resource(nodes: Sequence[Object], options: Pods) -> str | None:
    """Sites choose these names themselves, so take the one that most nodes offer."""
    patterns = options.profile.rdma_resources
    return options.rdma_resource or _most_offered(nodes, patterns) or next(iter(patterns), None)


def unused_fabric(nodes: Sequence[Object], resources: Mapping[str, str]) -> Iterator[Check]:
    patterns = [pattern for profile in PROFILES.values() for pattern in profile.rdma_resources]
    offered = _most_offered(nodes, patterns)
    if offered and not any(fnmatch.filter(resources, pattern) for pattern in patterns):
        message = f"the nodes offer {offered}, but the pods would use TCP"
        yield Check("fabric", "warn", message, "set nixlops_pod_profile")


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


def _resources(node: Object, pods: Listed, spec: Object, options: Pods) -> Iterator[Check]:
    name, others = node["metadata"]["name"], [] if isinstance(pods, ApiError) else pods
    for resource in spec["containers"][0]["resources"]["requests"]:
        total, needed = amount(node["status"]["allocatable"], resource), requested(spec, resource)
        held = {pod["metadata"]["name"]: requested(pod["spec"], resource) for pod in others}
        free = total - sum(held.values())
        if free >= needed:
            continue
        message = f"{resource}: {_show(resource, needed)} needed, {_show(resource, free)} free"
        fix = "lower it in nixlops_pod_resources"
        if total >= needed:
            fix = f"stop a pod such as {max(held, key=held.__getitem__)}, or {fix}"
        elif resource == options.gpu_resource:
            fix = f"repair the node's driver and device plugin, {NO_GPUS}"
        elif "/" in resource:
            fix = "repair the node's device plugin, or set nixlops_rdma_resource"
        yield Check("resources", "fail", message, fix, name, faulty="/" in resource and not total)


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
        state = taint["key"].removeprefix("node.kubernetes.io/")
        if state == "unschedulable":
            fix = f"kubectl uncordon {name}, or add {taint['key']} to nixlops_tolerations"
            yield Check("node", "fail", "cordoned", fix, name)
        elif state not in _STATE_TAINTS or is_ready(node):
            message = f"has the taint {taint['key']}={taint.get('value', '')}:{taint['effect']}"
            yield Check("node", "fail", message, "add it to nixlops_tolerations", name)
    found = amount(node["status"]["allocatable"], options.gpu_resource)
    installed = amount(node["status"].get("capacity"), options.gpu_resource)
    if options.with_gpus and found < installed:
        message = f"{installed - found} of its {installed} {options.gpu_resource} are unhealthy"
        yield Check("gpu-health", "fail", message, "see its device plugin's log", name, faulty=True)
    if expected_gpus and found != expected_gpus:
        message = f"offers {found} GPU(s), but nixlops_gpus is {expected_gpus}"
        yield Check("resources", "fail", message, "see its device plugin's log", name, faulty=True)
    yield from _resources(node, pods, spec, options)
