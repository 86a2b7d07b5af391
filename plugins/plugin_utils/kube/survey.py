"""Read what preflight needs from a cluster. What may not be read is kept as its error."""

from collections.abc import Collection
from dataclasses import dataclass

from ...module_utils.parallel import in_parallel
from .api import RESOURCES, Api, ApiError
from .manifests import Object

Listed = list[Object] | ApiError
# By kind and subresource. docs/kubernetes.md has the same as a Role.
PERMISSIONS = {
    "Job": ("create", "get", "patch", "delete"),
    "Pod": ("create", "list"),
    "Pod/log": ("get",),
    "Pod/exec": ("create", "get"),
    "Event": ("list",),
    **dict.fromkeys(
        ("ConfigMap", "NetworkPolicy", "Deployment", "Service", "Secret"), ("create", "delete")
    ),
}


@dataclass(frozen=True)
class Survey:
    version: str
    denied: list[str]
    storage_classes: Listed
    nodes: Listed  # those that match the selector
    operator_pods: Listed
    cluster_policies: Listed


def _listed(api: Api, path: str, **query: str | None) -> Listed:
    try:
        return api.items(path, **query)
    except ApiError as error:
        return error


def _denial(api: Api, wanted: tuple[str, str]) -> str | None:
    kind, _, subresource = wanted[0].partition("/")
    group, plural = RESOURCES[kind]
    attributes = {"namespace": api.namespace, "verb": wanted[1], "group": group}
    attributes |= {"resource": plural, "subresource": subresource}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    review = api.call("POST", path, {"spec": {"resourceAttributes": attributes}})
    return None if review["status"]["allowed"] else f"{wanted[1]} {plural}/{subresource}".strip("/")


def take(api: Api, selector: str | None, unused_kinds: set[str]) -> Survey:
    """Raises if the cluster does not answer, or does not accept the login."""
    version = api.call("GET", "/version").get("gitVersion", "")
    wanted = [
        (kind, verb)
        for kind in PERMISSIONS
        if kind not in unused_kinds
        for verb in PERMISSIONS[kind]
    ]
    denials = in_parallel(lambda permission: _denial(api, permission), wanted)
    return Survey(
        version=version,
        denied=list(filter(None, denials)),
        storage_classes=_listed(api, "/apis/storage.k8s.io/v1/storageclasses"),
        nodes=_listed(api, "/api/v1/nodes", labelSelector=selector),
        operator_pods=_listed(api, "/api/v1/pods", labelSelector="app=gpu-operator"),
        cluster_policies=_listed(api, "/apis/nvidia.com/v1/clusterpolicies"),
    )


def pods_on(api: Api, nodes: Collection[str]) -> list[Listed]:
    holding = "status.phase!=Succeeded,status.phase!=Failed"
    return in_parallel(
        lambda node: _listed(api, "/api/v1/pods", fieldSelector=f"spec.nodeName={node},{holding}"),
        nodes,
    )


def workers_on(api: Api, nodes: Collection[str]) -> list[Object]:
    """The running workers of all runs: in the whole cluster, or else in our namespace."""
    query = {"labelSelector": "app=nixl-benchmark", "fieldSelector": "status.phase=Running"}
    for path in ("/api/v1/pods", api.path("Pod")):
        if not isinstance(pods := _listed(api, path, **query), ApiError):
            return [pod for pod in pods if pod["spec"].get("nodeName") in nodes]
    return []


def refusal(api: Api, name: str, pod: Object) -> ApiError | None:
    """What admission says to a pod. A dry run stores nothing."""
    metadata = {**pod["metadata"], "name": name}
    try:
        api.create({"apiVersion": "v1", "kind": "Pod", **pod, "metadata": metadata}, dry_run=True)
    except ApiError as error:
        return error
    return None
