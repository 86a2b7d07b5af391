"""Read what preflight needs from a cluster. What may not be read is kept as its error."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from ...module_utils.parallel import in_parallel
from .api import RESOURCES, Api
from .manifests import Object
from .patience import ApiError

Listed = list[Object] | ApiError
_FEW_NODES = 16
# By kind and subresource. docs/kubernetes.md has the same as a Role.
PERMISSIONS = {
    "Job": ("create", "get", "patch", "delete"),
    "Pod": ("create", "list", "watch"),
    "Pod/log": ("get",),
    "Pod/exec": ("create", "get"),
    "Event": ("list", "watch"),
    **dict.fromkeys(
        ("ConfigMap", "NetworkPolicy", "Deployment", "Service", "Secret"), ("create", "delete")
    ),
    "ComputeDomain": ("create", "patch", "delete"),
    "ResourceClaimTemplate": ("get",),
}
FOR_NVLINK = ("ComputeDomain", "ResourceClaimTemplate")  # a run can do without these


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


def denied(api: Api, kinds: Collection[str]) -> list[str]:
    wanted = [
        (kind, verb)
        for kind in kinds
        for verb in PERMISSIONS[kind]
        if verb != "watch"  # lists do as well, at more cost
    ]
    return list(filter(None, in_parallel(lambda permission: _denial(api, permission), wanted)))


def take(api: Api, selector: str | None, unused_kinds: set[str]) -> Survey:
    """Raises if the cluster does not answer, or does not accept the login."""
    version = api.call("GET", "/version").get("gitVersion", "")
    return Survey(
        version=version,
        denied=denied(api, [k for k in PERMISSIONS if k not in (*unused_kinds, *FOR_NVLINK)]),
        storage_classes=_listed(api, "/apis/storage.k8s.io/v1/storageclasses"),
        nodes=_listed(api, "/api/v1/nodes", labelSelector=selector),
        operator_pods=_listed(api, "/api/v1/pods", labelSelector="app=gpu-operator"),
        cluster_policies=_listed(api, "/apis/nvidia.com/v1/clusterpolicies"),
    )


def pods_on(api: Api, nodes: Collection[str]) -> list[Listed]:
    """Each list may make the server read all pods, so many nodes share one."""
    holding = "status.phase!=Succeeded,status.phase!=Failed"
    if len(nodes) <= _FEW_NODES:
        selectors = [f"spec.nodeName={node},{holding}" for node in nodes]
        return in_parallel(lambda own: _listed(api, "/api/v1/pods", fieldSelector=own), selectors)
    found: dict[str, list[Object]] = {node: [] for node in nodes}
    try:
        for page in api.pages("/api/v1/pods", fieldSelector=holding):
            for pod in page["items"] or []:
                found.get(pod["spec"].get("nodeName"), []).append(pod)
    except ApiError as error:
        return [error] * len(nodes)
    return list(found.values())


def workers_on(api: Api, nodes: Collection[str]) -> list[Object]:
    """The running workers of all runs: in the whole cluster, or else in our namespace."""
    query = {"labelSelector": "app=nixl-benchmark", "fieldSelector": "status.phase=Running"}
    for path in ("/api/v1/pods", api.path("Pod")):
        if not isinstance(pods := _listed(api, path, **query), ApiError):
            return [pod for pod in pods if pod["spec"].get("nodeName") in nodes]
    return []


def _admitted(api: Api, name: str, pod: Object) -> Object:
    """As admission has changed it. A dry run stores nothing."""
    whole = {"apiVersion": "v1", "kind": "Pod", **pod}
    return api.create({**whole, "metadata": {**pod["metadata"], "name": name}}, dry_run=True)


def refusal(api: Api, name: str, pod: Object) -> ApiError | None:
    try:
        _admitted(api, name, pod)
    except ApiError as error:
        return error
    return None


def assigns_users(api: Api, name: str, pod: Object) -> bool:
    """Whether the cluster gives a user to this pod, which names none."""
    with contextlib.suppress(ApiError):
        # A dry run cannot tell there: an administrator's own pod may run as any user.
        if api.find("/apis/security.openshift.io/v1"):
            return True
    with contextlib.suppress(ApiError):
        spec = _admitted(api, name, pod)["spec"]
        places = (spec, spec["containers"][0])
        return any(place.get("securityContext", {}).get("runAsUser") for place in places)
    return False
