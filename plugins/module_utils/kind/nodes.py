"""The containers that are the nodes of kind clusters."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, TypedDict

from ..errors import NixlopsError
from ..facts import smi
from . import devices

# kind passes no label to its containers, but it does pass mounts.
OWN_MARK = "/etc/nixlops-kind"
_CLUSTER_LABEL, _ROLE_LABEL = "io.x-k8s.kind.cluster", "io.x-k8s.kind.role"
_FIELDS = {"index": "Index", "name": "Name", "uuid": "UUID"}  # to nvkind's names


class Node:
    def __init__(self, container: Any) -> None:
        self.container = container
        self.name: str = container.name
        self.role: str = container.labels.get(_ROLE_LABEL, "")
        self.mounts: list[str] = [mount["Destination"] for mount in container.attrs["Mounts"]]
        self.requests = devices.requests(self.mounts)
        self.is_running: bool = container.status == "running"

    def run(self, *command: str) -> str:
        code, (stdout, stderr) = self.container.exec_run(list(command), demux=True)
        output, errors = ((part or b"").decode(errors="replace") for part in (stdout, stderr))
        if code:
            cause = " ".join(f"{output} {errors}".split())[-400:] or f"exit code {code}"
            raise NixlopsError(f"{self.name}: {cause}")
        return output

    def list_gpus(self, timeout: int) -> list[dict[str, str]]:
        query = f"--query-gpu={','.join(_FIELDS)}"
        output = self.run("timeout", str(timeout), "nvidia-smi", query, "--format=csv,noheader")
        rows = smi.read_table(output, list(_FIELDS))
        if rows is None:
            raise NixlopsError(f"{self.name}: nvidia-smi says {' '.join(output.split())[:300]}")
        return [{key: row[field] or "" for field, key in _FIELDS.items()} for row in rows]


def in_order(nodes: Iterable[Node]) -> list[Node]:
    """The control plane first, and worker2 before worker10."""
    return sorted(nodes, key=lambda n: (n.role, int(re.sub(r".*\D", "", n.name) or 1)))


def by_cluster(client: Any) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {}
    labelled = {"label": _CLUSTER_LABEL}
    for container in client.containers.list(all=True, filters=labelled, ignore_removed=True):
        node = Node(container)
        if node.role in ("control-plane", "worker"):  # and not their load balancer
            found.setdefault(container.labels[_CLUSTER_LABEL], []).append(node)
    return {name: in_order(found[name]) for name in sorted(found)}


def are_ours(nodes: Iterable[Node]) -> bool:
    return all(OWN_MARK in node.mounts for node in nodes)


class Summary(TypedDict):
    name: str
    ours: bool
    workers: int
    stopped: list[str]
    devices: dict[str, list[str]]  # what each node has asked for


def summaries(client: Any) -> list[Summary]:
    return [
        Summary(
            name=name,
            ours=are_ours(nodes),
            workers=sum(node.role == "worker" for node in nodes),
            stopped=[node.name for node in nodes if not node.is_running],
            devices={node.name: node.requests for node in nodes if node.requests},
        )
        for name, nodes in by_cluster(client).items()
    ]


def gpus_by_node(client: Any, cluster: str, timeout: int) -> list[dict[str, Any]] | None:
    """In the form of `nvkind cluster print-gpus`, which has null for no GPU node."""
    nodes = by_cluster(client).get(cluster)
    if nodes is None:
        raise NixlopsError(f"there is no kind cluster {cluster}")
    return [{"node": n.name, "gpus": n.list_gpus(timeout)} for n in nodes if n.requests] or None
