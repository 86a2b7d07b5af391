"""A cluster's kind config, and how a running cluster differs from it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import devices
from .nodes import OWN_MARK, Node

REGISTRIES = "/etc/containerd/certs.d"
_REGISTRIES_PATCH = f'[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "{REGISTRIES}"'


def with_workers(requests: Sequence[Sequence[str]]) -> dict[str, Any]:
    workers = [{"role": "worker", "extraMounts": list(map(devices.mount, own))} for own in requests]
    return {
        "kind": "Cluster",
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "nodes": [{"role": "control-plane"}, *workers],
    }


def destinations(entry: Mapping[str, Any]) -> list[str]:
    return [str(mount.get("containerPath")) for mount in entry.get("extraMounts") or []]


class Config:
    def __init__(self, given: Mapping[str, Any] | None, workers: int) -> None:
        self._document = dict(given or with_workers([[]] * workers))
        self._entries = self._document.get("nodes") or [{"role": "control-plane"}]
        digest = hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:12]
        self._marks = [OWN_MARK, f"{OWN_MARK}.{digest}"] if given else [OWN_MARK]
        self.has_gpus = any(devices.requests(destinations(entry)) for entry in self._entries)

    def for_kind(self) -> dict[str, Any]:
        marks = [
            {"hostPath": "/dev/null", "containerPath": path, "readOnly": True}
            for path in self._marks
        ]
        nodes = [
            {**e, "extraMounts": [*(e.get("extraMounts") or []), *marks]} for e in self._entries
        ]
        # Ours first, so that the user's own can replace it.
        patches = [_REGISTRIES_PATCH, *(self._document.get("containerdConfigPatches") or [])]
        return {**self._document, "nodes": nodes, "containerdConfigPatches": patches}

    def differences(self, nodes: Sequence[Node]) -> Iterator[str]:
        wanted = [entry for entry in self._entries if entry.get("role") == "worker"]
        workers = [node for node in nodes if node.role == "worker"]
        moved = [
            f"{'GPU ' + ', '.join(node.requests) if node.requests else 'no GPU'} in {node.name}"
            for node, entry in zip(workers, wanted)
            if node.requests != devices.requests(destinations(entry))
        ]
        if len(workers) != len(wanted):
            yield f"{len(workers)} worker(s)"
        elif moved:
            yield moved[0]
        elif sorted(path for path in nodes[0].mounts if path.startswith(OWN_MARK)) != self._marks:
            yield "another config"
