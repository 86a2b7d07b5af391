"""The variables that shape pods."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import NixlopsError
from . import values
from .profiles import Profile
from .variables import Group, variable

_QUANTITY = re.compile(r"[0-9]+(\.[0-9]+)?(m|[kMGTP]|[KMGTP]i)?")
_NETWORK_ANNOTATIONS = ("k8s.v1.cni.cncf.io/networks", "networking.gke.io/interfaces")

_OF_DOMAIN = re.compile(r"compute-?domain|imex|channel")


def _label_value(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _selector(name: str, written: Any) -> str | None:
    selector = values.structure(name, written or "")
    if isinstance(selector, Mapping):
        return ",".join(f"{key}={_label_value(value)}" for key, value in selector.items())
    parts = selector if isinstance(selector, list) else [selector]
    return ",".join(values.text(name, part).strip() for part in parts) or None


def _pull_secrets(name: str, written: Any) -> list[str]:
    listed = values.structure(name, written)
    if isinstance(listed, list):  # also as a pod spec lists them
        listed = [item.get("name") if isinstance(item, Mapping) else item for item in listed]
    return values.words(name, listed)


def _tolerations(name: str, written: Any) -> list[dict[str, Any]]:
    listed = values.structure(name, written or [])
    items = listed if isinstance(listed, list) else [listed]
    given = [values.mapping(f"each item of {name}", item) for item in items]
    return [t | {"value": _label_value(t["value"])} if "value" in t else t for t in given]


def _metadata(name: str, written: Any) -> dict[str, dict[str, str]]:
    parts = ("labels", "annotations")
    given = {values.choice(name, k, parts): v for k, v in values.mapping(name, written).items()}
    return {
        part: {k: _label_value(v) for k, v in values.mapping(name, given.get(part)).items()}
        for part in parts
    }


def _resources(name: str, written: Any) -> dict[str, str | None]:
    given = values.mapping(name, written)
    resources = {key: None if v is None else str(v).replace(" ", "") for key, v in given.items()}
    for resource, amount in resources.items():
        if amount is not None and not _QUANTITY.fullmatch(amount):
            raise NixlopsError(f"{name}: {resource} is {amount!r}; use one such as 4 or 16Gi")
    return resources


@dataclass(frozen=True)
class Pods(Group):
    profile: Profile
    with_gpus: bool
    namespace: str | None = variable(values.if_set(values.namespace))
    selector: str | None = variable(_selector, name="node_selector")
    gpu_resource: str = variable(values.resource)
    rdma_resource: str | None = variable(values.optional)
    runtime_class: str | None = variable(values.optional)
    pull_secrets: list[str] = variable(_pull_secrets)
    own_tolerations: list[dict[str, Any]] = variable(_tolerations, name="tolerations")
    spec: dict[str, Any] = variable(values.mapping, name="pod_spec")
    metadata: dict[str, dict[str, str]] = variable(_metadata, name="pod_metadata")
    resources: dict[str, str | None] = variable(_resources, name="pod_resources")
    etcd_image: str = variable(values.required)

    @property
    def tolerations(self) -> list[dict[str, Any]]:
        of_gpus = {"key": self.gpu_resource, "operator": "Exists", "effect": "NoSchedule"}
        return [of_gpus, *self.own_tolerations]

    @property
    def names_network(self) -> bool:
        return any(name in self.metadata["annotations"] for name in _NETWORK_ANNOTATIONS)

    @property
    def names_compute_domain(self) -> bool:
        """Only its names tell the user's claim on a channel from one on, say, a NIC."""
        return bool(_OF_DOMAIN.search(str(self.spec.get("resourceClaims"))))

    @property
    def host_network(self) -> bool:
        by_default = self.profile.host_network and not self.names_network
        return bool(self.spec.get("hostNetwork", by_default))
