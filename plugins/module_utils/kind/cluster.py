"""A kind cluster, and the registry on localhost from which its nodes pull."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ..containers import engine, worker
from ..containers.reference import Reference
from ..errors import NixlopsError
from ..facts.machine import Machine
from . import command, devices, gpus
from .config import REGISTRIES, Config
from .control_plane import ControlPlane
from .nodes import Node, are_ours, by_cluster

_OWN_LABEL = "nixlops.bench/kind"
_CREATE_SECONDS = 1200


class Cluster:
    def __init__(self, client: Any, params: Mapping[str, Any]) -> None:
        self._client = client
        self._params = params
        self._name = params["name"]
        self._config = Config(params["config"], params["workers"])
        self._kubeconfig = Path(params["kubeconfig"]) if params["kubeconfig"] else None
        self._registry_name = f"{self._name}-registry"

    def _kind(self, *arguments: str, seconds: int = 300) -> None:
        flags = [f"--name={self._name}"]
        flags += [f"--kubeconfig={self._kubeconfig}"] if self._kubeconfig else []
        cache_dir = Path(self._params["cache_dir"])
        command.run([*arguments, *flags], cache_dir, self._params["docker_host"], seconds)

    def nodes(self) -> list[Node]:
        nodes = by_cluster(self._client).get(self._name, [])
        if not are_ours(nodes):
            raise NixlopsError(
                f"the kind cluster {self._name} was not made by kind.yml; "
                "choose another nixlops_kind_name"
            )
        return nodes

    def _registry(self) -> Any | None:
        return engine.labelled(self._client, self._registry_name, f"{_OWN_LABEL}={self._name}")

    @cached_property
    def _host_gpus(self) -> list[devices.HostGpu]:
        return devices.on_host(Machine(os.environ), self._params["smi_timeout"])

    def _create(self) -> None:
        params = self._params
        if self._config.has_gpus:
            image = params["image"] or params["trial_image"]
            gpus.check_host(self._client, image, self._host_gpus, params["smi_timeout"])
        flags = [f"--image={params['image']}"] if params["image"] else []
        flags += ["--retain"] if params["retain"] else []
        with tempfile.NamedTemporaryFile("w", prefix="nixlops-", suffix=".json") as config:
            json.dump(self._config.for_kind(), config)
            config.flush()
            arguments = ["create", "cluster", f"--config={config.name}", *flags]
            self._kind(*arguments, seconds=_CREATE_SECONDS)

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
        hosts = {"hosts.toml": f'[host."http://{self._registry_name}:5000"]\n'.encode()}
        for node in self.nodes():
            for name in ("localhost", "127.0.0.1"):
                engine.put_files(node.container, f"{REGISTRIES}/{name}:{port}", hosts)

    def _check_unchanged(self, nodes: list[Node], registry: Any | None) -> None:
        wanted, image = self._params, nodes[0].container.attrs["Config"]["Image"]
        differences = list(self._config.differences(nodes))
        if wanted["image"] not in (None, image):
            differences.append(f"the image {image}")
        if registry and wanted["registry_port"]:
            port = registry.attrs["HostConfig"]["PortBindings"]["5000/tcp"][0]["HostPort"]
            differences += [f"its registry on port {port}"] * (int(port) != wanted["registry_port"])
        if differences:
            raise NixlopsError(
                f"the kind cluster {self._name} has {' and '.join(differences)}; "
                "delete it with nixlops_kind_state=absent first"
            )

    def _has_kubeconfig(self) -> bool:
        if not self._kubeconfig:
            return True
        with contextlib.suppress(OSError):
            words = self._kubeconfig.read_text().split()
            return f"kind-{self._name}" in (word.strip("\"',") for word in words)
        return False

    def _prepare_gpus(self, nodes: list[Node], is_new: bool, check_mode: bool) -> bool:
        timeout, control_plane = self._params["smi_timeout"], ControlPlane(nodes[0])
        repaired = [n for n in nodes if gpus.isolate(n, self._host_gpus, timeout, check_mode)]
        with_gpus = [node for node in nodes if node.requests]
        installed = [node for node in with_gpus if gpus.provide_python(node, check_mode)]
        announced = control_plane.announce_gpus(with_gpus, check_mode)
        for node in () if is_new or check_mode else repaired:
            control_plane.restart_device_plugin(node)
        return bool(repaired or installed or announced)

    def provide(self, check_mode: bool) -> bool:
        found, registry, port = self.nodes(), self._registry(), self._params["registry_port"]
        if found:
            self._check_unchanged(found, registry)
        stopped = [node for node in found if not node.is_running]
        needs_registry = port and not (found and registry and registry.status == "running")
        needs_kubeconfig = found and not self._has_kubeconfig()
        changed = bool(not found or stopped or needs_registry or needs_kubeconfig)
        if check_mode:
            return changed or (self._config.has_gpus and self._prepare_gpus(found, False, True))
        if not found:
            self._create()
        for node in stopped:
            node.container.start()
        nodes = self.nodes()
        if needs_kubeconfig:
            self._kind("export", "kubeconfig")
        if needs_registry:
            self._start_registry(port)
        if self._config.has_gpus:
            changed |= self._prepare_gpus(nodes, not found, False)
        if self._params["wait"]:
            ControlPlane(nodes[0]).await_ready(self._params["wait"])
        return changed

    def remove(self, check_mode: bool) -> bool:
        nodes, registry = self.nodes(), self._registry()
        if nodes and not check_mode:
            self._kind("delete", "cluster")
        if registry and not check_mode:
            registry.remove(v=True, force=True)
        return bool(nodes or registry)


def purge(client: Any, params: Mapping[str, Any], check_mode: bool) -> list[str]:
    """Removes every cluster of ours, and every registry that one has left. Returns their names."""
    clusters = by_cluster(client)
    registries = client.containers.list(all=True, filters={"label": _OWN_LABEL})
    names = {*clusters, *(registry.labels[_OWN_LABEL] for registry in registries)}
    ours = sorted(name for name in names if are_ours(clusters.get(name, [])))
    return [name for name in ours if Cluster(client, {**params, "name": name}).remove(check_mode)]
