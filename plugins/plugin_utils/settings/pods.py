"""The variables that shape pods, checked and typed, and the resources that follow from them."""

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils.contract.workload import MEMORY_SHARE, bytes_needed, process_roles
from ...module_utils.errors import NixlopsError
from ...module_utils.overlay import merge
from . import elastic as elastic_options
from . import values
from .flags import DEFAULTS
from .groups import Settings

_QUANTITY = re.compile(r"[0-9]+(\.[0-9]+)?(m|[kMGTP]|[KMGTP]i)?")
_NETWORK_ANNOTATIONS = ("k8s.v1.cni.cncf.io/networks", "networking.gke.io/interfaces")
_MIB = 1 << 20
# Dynamo's figures, and ours for a pod without a GPU.
_WITH_GPUS, _WITHOUT_GPUS = {"cpu": "10", "memory": "5Gi"}, {"memory": "1Gi"}
_IDLE_CPU = "250m"
_ENGINE_BYTES = {True: 2048 * _MIB, False: 384 * _MIB}  # beside its buffer, with and without CUDA


def _label_value(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class PodOptions:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        namespace = settings.optional("namespace")
        self.namespace = values.namespace("nixlops_namespace", namespace) if namespace else None
        self.selector = self._selector()
        self.profile = settings.profile
        self.gpu_resource = settings.required("gpu_resource")
        self.rdma_resource = settings.optional("rdma_resource")
        self.runtime_class = settings.optional("runtime_class")
        self.pull_secrets = self._pull_secrets()
        self.tolerations = self._tolerations()
        self.spec = values.mapping(*settings.raw("pod_spec"))
        self.metadata = self._metadata()
        self.etcd_image = settings.required("etcd_image")
        self.start_seconds = settings.start_timeout
        self.gpus = 0 if settings.gpus == 0 else self._gpus_needed()
        self._elastic = elastic_options.read(settings) if settings.is_elastic else None
        self._claims_all = bool(settings.fabric["rails"]) or elastic_options.runs_ep(self._elastic)
        self._resources = self._given_resources()
        has_network = any(name in self.metadata["annotations"] for name in _NETWORK_ANNOTATIONS)
        default = self.profile.host_network and not has_network
        self.host_network = bool(self.spec.get("hostNetwork", default))

    def check_same(self, other: "PodOptions") -> None:
        for name, value in vars(self).items():
            if name != "_settings" and vars(other)[name] != value:
                setting = name.strip("_").replace("_", " ")
                raise NixlopsError(f"all pods are alike, but its variables give other {setting}")

    def _selector(self) -> str | None:
        name, written = self._settings.raw("node_selector")
        selector = values.structure(name, written or "")
        if isinstance(selector, Mapping):
            return ",".join(f"{key}={_label_value(value)}" for key, value in selector.items())
        parts = selector if isinstance(selector, list) else [selector]
        return ",".join(values.text(name, part).strip() for part in parts) or None

    def _pull_secrets(self) -> list[str]:
        name, written = self._settings.raw("pull_secrets")
        listed = values.structure(name, written)
        if isinstance(listed, list):  # also as a pod spec lists them
            listed = [item.get("name") if isinstance(item, Mapping) else item for item in listed]
        return values.words(name, listed)

    def _tolerations(self) -> list[dict[str, Any]]:
        name, written = self._settings.raw("tolerations")
        listed = values.structure(name, written or [])
        items = listed if isinstance(listed, list) else [listed]
        given = [values.mapping(f"each item of {name}", item) for item in items]
        for toleration in given:
            if "value" in toleration:
                toleration["value"] = _label_value(toleration["value"])
        return [{"key": self.gpu_resource, "operator": "Exists", "effect": "NoSchedule"}, *given]

    def _metadata(self) -> dict[str, dict[str, str]]:
        name, written = self._settings.raw("pod_metadata")
        parts = ("labels", "annotations")
        given = {values.choice(name, k, parts): v for k, v in values.mapping(name, written).items()}
        return {
            part: {k: _label_value(v) for k, v in values.mapping(name, given.get(part)).items()}
            for part in parts
        }

    def _given_resources(self) -> dict[str, str | None]:
        name, written = self._settings.raw("pod_resources")
        given = values.mapping(name, written)
        resources = {
            key: None if v is None else str(v).replace(" ", "") for key, v in given.items()
        }
        for resource, amount in resources.items():
            if amount is not None and not _QUANTITY.fullmatch(amount):
                raise NixlopsError(f"{name}: {resource} is {amount!r}; use one such as 4 or 16Gi")
        return resources

    def _gpus_needed(self) -> int:
        counts = [1]
        for entry in self._settings.entries:
            options = DEFAULTS | entry.options
            on_gpu = [r for r in process_roles(options) if options[f"{r}_seg_type"] == "VRAM"]
            counts += [options[f"num_{role}_dev"] for role in on_gpu]
        return max(counts)

    def _memory_needed(self, alone: bool, has_vram: bool) -> int:
        if self._elastic:
            return (self._elastic["processes"] + 1) * _ENGINE_BYTES[has_vram]
        needs = [0]
        for entry in self._settings.entries:
            options = DEFAULTS | entry.options
            if entry.only_if != ("no_gpus" if has_vram else "gpus"):
                roles = process_roles(options)
                processes = len(roles) if alone else max(map(roles.count, roles))
                buffers = bytes_needed(options, "DRAM", alone) / MEMORY_SHARE
                needs.append(int(buffers) + processes * _ENGINE_BYTES[has_vram])
        return max(needs)

    def all_devices(
        self, allocatable: Mapping[str, str], rdma_resource: str | None
    ) -> dict[str, str]:
        """What a pod claims for rails or nixl_ep. One share of an `rdma/` resource has all NICs."""
        names = [self.gpu_resource] if self.gpus else []
        names += [rdma_resource] if rdma_resource and not rdma_resource.startswith("rdma/") else []
        offered = (name for name in names if allocatable.get(name, "0") != "0")
        claims = {name: allocatable[name] for name in offered if name not in self._resources}
        return claims if self._claims_all else {}

    def resources(
        self,
        rdma_resource: str | None,
        alone: bool,
        devices: Mapping[str, str] | None = None,
        is_fake: bool = False,
    ) -> dict[str, dict[str, str]]:
        """Requests equal limits, but that a pod without real GPUs has no limit on its CPU."""
        has_vram = bool(self.gpus) and not is_fake
        ours = {**(_WITH_GPUS if has_vram else _WITHOUT_GPUS), **self.profile.resources}
        needed = self._memory_needed(alone, has_vram)
        if needed > values.size("memory", ours["memory"]):
            ours["memory"] = f"{-(-needed // _MIB)}Mi"
        ours |= {self.gpu_resource: str(self.gpus)} if self.gpus else {}
        ours |= {rdma_resource: "1"} if rdma_resource else {}
        limits = merge(ours | dict(devices or {}), self._resources)
        return {"requests": {"cpu": _IDLE_CPU, **limits}, "limits": limits}
