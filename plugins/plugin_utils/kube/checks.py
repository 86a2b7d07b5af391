"""Judge a cluster as a whole. Nothing that could not be read counts as found or as missing."""

from collections.abc import Iterator, Sequence

from ...module_utils.contract.names import FAKE_GPU_LABEL, GPU_LABEL
from ..model.checks import Check, Level
from .manifests import Object
from .patience import ApiError
from .survey import Listed, Survey

NO_GPUS = "or set nixlops_gpus=none to test host memory only"
NEEDS_SCC = (
    "RDMA needs root and IPC_LOCK, so grant the pods' service account an SCC that allows them, "
    "as with oc adm policy add-scc-to-user privileged -z default"
)
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def unread(check: str, error: ApiError, permission: str) -> Check:
    if error.status == 403:
        return Check(check, "warn", "not checked: forbidden", f"allow {permission} cluster-wide")
    return Check(check, "warn", f"not checked: {error}", "run again once the API answers")


def condition(item: Object, kind: str) -> Object:
    conditions = item.get("status", {}).get("conditions") or []
    return next((entry for entry in conditions if entry["type"] == kind), {})


def is_ready(item: Object) -> bool:
    return condition(item, "Ready").get("status") == "True"


def offers(node: Object, resource: str) -> bool:
    return bool(node["status"].get("allocatable", {}).get(resource, "0") != "0")


def has_fake_gpus(node: Object) -> bool:
    return bool(node["metadata"].get("labels", {}).get(FAKE_GPU_LABEL) == "true")


def is_gpu_node(node: Object, resource: str) -> bool:
    labelled = node["metadata"].get("labels", {}).get(GPU_LABEL) == "true"
    return labelled or has_fake_gpus(node) or resource in node["status"].get("capacity", {})


def permissions(survey: Survey, namespace: str) -> Check:
    if not survey.denied:
        return Check("permissions", "pass", f"all that a run needs in namespace {namespace}")
    message = f"forbidden in namespace {namespace}: {', '.join(survey.denied)}"
    return Check("permissions", "fail", message, "bind the Role of docs/kubernetes.md")


def storage_class(classes: Listed) -> Check:
    if isinstance(classes, ApiError):
        return unread("storage-class", classes, "list on storageclasses")
    defaults = [
        entry["metadata"]["name"]
        for entry in classes
        if entry["metadata"].get("annotations", {}).get(_DEFAULT_CLASS) == "true"
    ]
    if len(defaults) == 1:
        return Check("storage-class", "pass", f"the default is {defaults[0]}")
    found = f"several defaults: {', '.join(defaults)}" if defaults else "there is no default"
    fix = f"the benchmark needs none; for Dynamo, annotate one class with {_DEFAULT_CLASS}=true"
    return Check("storage-class", "warn", found, fix)


def gpu_nodes(nodes: Listed, resource: str) -> Check:
    if isinstance(nodes, ApiError):
        return unread("gpu-nodes", nodes, "list on nodes")
    offering = sum(offers(node, resource) for node in nodes)
    if offering:
        return Check("gpu-nodes", "pass", f"{offering} node(s) offer {resource}")
    fix = f"install the GPU Operator or the device plugin, {NO_GPUS}"
    return Check("gpu-nodes", "fail", f"no selected node offers {resource}", fix)


def _pod_state(pod: Object) -> str:
    containers = pod["status"].get("containerStatuses") or []
    states = (state for container in containers for state in container["state"].values())
    reason = next((state["reason"] for state in states if state.get("reason")), "not ready")
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']} ({reason})"


def gpu_operator(survey: Survey, resource: str) -> Iterator[Check]:
    pods, name = survey.operator_pods, "gpu-operator"
    if isinstance(pods, ApiError):
        yield unread(name, pods, "list on pods")
        return
    # The pod of a finished Helm hook can carry the same label.
    pods = [pod for pod in pods if pod["status"].get("phase") != "Succeeded"]
    unwell = ", ".join(_pod_state(pod) for pod in pods if not is_ready(pod))
    if unwell:
        level: Level = "warn" if any(map(is_ready, pods)) else "fail"
        yield Check(
            name, level, f"not ready: {unwell}", "see kubectl describe and logs of that pod"
        )
    elif pods:
        yield Check(name, "pass", "running")
    elif isinstance(survey.nodes, ApiError):
        yield Check(name, "warn", "not installed", "make sure that a device plugin runs")
    elif any(offers(node, resource) for node in survey.nodes):
        yield Check(name, "pass", "not installed, and a device plugin offers the GPUs")
    else:
        fix = f"install one of them, {NO_GPUS}"
        yield Check(name, "fail", "neither the operator nor a device plugin is at work", fix)
    for policy in [] if isinstance(survey.cluster_policies, ApiError) else survey.cluster_policies:
        state, reason = (
            policy.get("status", {}).get("state"),
            condition(policy, "Ready").get("reason"),
        )
        if state == "notReady" or reason in ("NoGPUNodes", "NFDLabelsMissing"):
            message = f"its ClusterPolicy is {state} ({reason})"
            yield Check(name, "warn", message, "see kubectl describe clusterpolicy")


def admission(refusals: Sequence[ApiError | None], namespace: str) -> Check:
    error = next(filter(None, refusals), None)
    if error is None:
        return Check("admission", "pass", "Pod Security, quotas and webhooks admit the pods")
    fix = "correct the nixlops_pod_* variables, or the policy that is named"
    if "PodSecurity" in str(error):
        fix = (
            f"kubectl label --overwrite namespace {namespace} "
            "pod-security.kubernetes.io/enforce=privileged, or without RDMA set "
            "nixlops_pod_profile=restricted"
        )
    elif "security context constraint" in str(error):
        fix = NEEDS_SCC
    elif error.status == 404:
        fix = f"kubectl create namespace {namespace}, or set nixlops_namespace"
    return Check("admission", "fail", str(error), fix)
