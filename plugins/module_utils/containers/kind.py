"""A kind cluster, and the registry on localhost from which its nodes pull."""

from __future__ import annotations

import contextlib
import json
import platform
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import commands
from ..cache import fill_once
from ..download import download
from ..errors import NixlopsError
from ..names import GO_ARCHITECTURES
from . import engine, worker
from .reference import Reference

_RELEASE = "v0.31.0"
_SHA256 = {
    "amd64": "eb244cbafcc157dff60cf68693c14c9a75c4e6e6fedaf9cd71c58117cb93e3fa",
    "arm64": "8e1014e87c34901cc422a1445866835d1e666f2a61301c27e722bdeab5a1f7e4",
}
_OWN_LABEL = "nixlops.bench/kind"
# kind passes no label to its containers, but it does pass mounts.
_OWN_MARK = "/etc/nixlops-kind"
_REGISTRIES = "/etc/containerd/certs.d"
_REGISTRIES_PATCH = f'[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "{_REGISTRIES}"'
_CREATE_SECONDS = 1200


def _binary(cache_dir: Path) -> str:
    on_path = shutil.which("kind")
    if on_path:
        return on_path
    architecture = GO_ARCHITECTURES.get(platform.machine(), "unknown")

    def fill(entry: Path) -> None:
        url = f"https://kind.sigs.k8s.io/dl/{_RELEASE}/kind-linux-{architecture}"
        with (entry / "kind").open("wb") as file:
            download(url, _SHA256.get(architecture, "unknown"), file)
        (entry / "kind").chmod(0o755)

    entry = cache_dir / f"kind-{_RELEASE}-{architecture}"
    try:
        fill_once(entry, fill)
    except NixlopsError as error:
        raise NixlopsError(f"kind is not on PATH, and {error}") from error
    return str(entry / "kind")


def _config(workers: int) -> dict[str, Any]:
    mark = {"hostPath": "/dev/null", "containerPath": _OWN_MARK, "readOnly": True}
    roles = ["control-plane", *["worker"] * workers]
    return {
        "kind": "Cluster",
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "containerdConfigPatches": [_REGISTRIES_PATCH],
        "nodes": [{"role": role, "extraMounts": [mark]} for role in roles],
    }


class Cluster:
    def __init__(self, client: Any, params: Mapping[str, Any]) -> None:
        self._client = client
        self._params = params
        self._name = params["name"]
        self._kubeconfig = Path(params["kubeconfig"]) if params["kubeconfig"] else None
        self._registry_name = f"{self._name}-registry"

    def _kind(self, *arguments: str, seconds: int = 300) -> None:
        command = [_binary(Path(self._params["cache_dir"])), *arguments, f"--name={self._name}"]
        command += [f"--kubeconfig={self._kubeconfig}"] if self._kubeconfig else []
        env = engine.environment(self._params["docker_host"])
        finished = commands.run(command, seconds, {**env, "KIND_EXPERIMENTAL_PROVIDER": "docker"})
        if finished.code != 0:
            error = next((x for x in finished.stderr.splitlines() if x.startswith("ERROR")), "")
            raise NixlopsError(f"kind {arguments[0]} failed: {error} {finished.summary}")

    def _nodes(self) -> list[Any]:
        label = f"io.x-k8s.kind.cluster={self._name}"
        nodes: list[Any] = self._client.containers.list(all=True, filters={"label": label})
        for node in nodes:
            if not any(mount["Destination"] == _OWN_MARK for mount in node.attrs["Mounts"]):
                raise NixlopsError(
                    f"the kind cluster {self._name} was not made by kind.yml; "
                    "choose another nixlops_kind_name"
                )
        return nodes

    def _registry(self) -> Any | None:
        return engine.labelled(self._client, self._registry_name, f"{_OWN_LABEL}={self._name}")

    def _create(self) -> None:
        with tempfile.NamedTemporaryFile("w", prefix="nixlops-", suffix=".json") as config:
            json.dump(_config(self._params["workers"]), config)
            config.flush()
            image = [f"--image={self._params['image']}"] if self._params["image"] else []
            arguments = ["create", "cluster", f"--config={config.name}", *image]
            self._kind(*arguments, seconds=_CREATE_SECONDS)

    def _await_ready(self) -> None:
        """kind's own --wait covers only the control plane, and does not fail."""
        node = self._client.containers.get(f"{self._name}-control-plane")
        kubectl = ["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", "wait", "--timeout=300s"]
        for awaited in (
            ["--for=condition=Ready", "nodes", "--all"],
            ["--for=condition=Available", "--namespace=kube-system", "deployment/coredns"],
        ):
            code, output = node.exec_run([*kubectl, *awaited])
            if code:
                raise NixlopsError(f"the cluster is not ready: {output.decode(errors='replace')}")

    def _start_registry(self, port: int) -> None:
        image = Reference.parse(self._params["registry_image"])
        worker.pull(self._client, image, None)
        container = self._registry() or self._client.containers.create(
            str(image),
            name=self._registry_name,
            labels={_OWN_LABEL: self._name},
            network="kind",
            ports={"5000/tcp": ("127.0.0.1", port)},
            restart_policy={"Name": "unless-stopped"},
        )
        container.start()
        # A node's localhost is its own, so it needs to be told where that name leads.
        hosts = f'[host."http://{self._registry_name}:5000"]\n'.encode()
        for node in self._nodes():
            for name in ("localhost", "127.0.0.1"):
                engine.put_files(node, f"{_REGISTRIES}/{name}:{port}", {"hosts.toml": hosts})

    def _check_unchanged(self, nodes: list[Any], registry: Any | None) -> None:
        wanted = self._params
        differences = [f"a stopped node {node.name}" for node in nodes if node.status != "running"]
        if len(nodes) - 1 != wanted["workers"]:
            differences.append(f"{len(nodes) - 1} worker(s)")
        if wanted["image"] not in (None, nodes[0].attrs["Config"]["Image"]):
            differences.append(f"the image {nodes[0].attrs['Config']['Image']}")
        if registry and wanted["registry_port"]:
            port = registry.attrs["HostConfig"]["PortBindings"]["5000/tcp"][0]["HostPort"]
            differences += [f"its registry on port {port}"] * (int(port) != wanted["registry_port"])
        if differences:
            raise NixlopsError(
                f"the kind cluster {self._name} has {' and '.join(differences)}; "
                "delete it with nixlops_kind_state=absent first"
            )

    def _has_kubeconfig(self) -> bool:
        with contextlib.suppress(OSError):
            return not self._kubeconfig or f"kind-{self._name}" in self._kubeconfig.read_text()
        return False

    def provide(self, check_mode: bool) -> bool:
        nodes, registry, port = self._nodes(), self._registry(), self._params["registry_port"]
        if nodes:
            self._check_unchanged(nodes, registry)
        needs_registry = port and not (nodes and registry and registry.status == "running")
        needs_kubeconfig = nodes and not self._has_kubeconfig()
        if not check_mode:
            if not nodes:
                self._create()
            if needs_kubeconfig:
                self._kind("export", "kubeconfig")
            if needs_registry:
                self._start_registry(port)
            self._await_ready()
        return bool(not nodes or needs_registry or needs_kubeconfig)

    def remove(self, check_mode: bool) -> bool:
        nodes, registry = self._nodes(), self._registry()
        if nodes and not check_mode:
            self._kind("delete", "cluster")
        if registry and not check_mode:
            registry.remove(v=True, force=True)
        return bool(nodes or registry)
