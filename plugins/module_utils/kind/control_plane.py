"""What a kind cluster needs of its API server, through the kubectl in its first node."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence

from ..contract.names import GPU_LABEL
from ..errors import NixlopsError
from ..waiting import until
from .nodes import Node

_KUBECTL = ("kubectl", "--kubeconfig=/etc/kubernetes/admin.conf")
_ANSWER_SECONDS = 120
_NOT_READY = "node.kubernetes.io/not-ready"
_RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "nvidia"},
    "handler": "nvidia",
}
_DEVICE_PLUGINS = (
    "app.kubernetes.io/name=nvidia-device-plugin",
    "app=nvidia-device-plugin-daemonset",
)


class ControlPlane:
    def __init__(self, node: Node) -> None:
        self._node = node

    def _kubectl(self, *arguments: str, seconds: float = _ANSWER_SECONDS) -> str:
        """After a restart, the API server takes a while to answer."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                return self._node.run(*_KUBECTL, *arguments)
            except NixlopsError as error:
                if time.monotonic() > deadline:
                    raise NixlopsError(f"the cluster is not ready: {error}") from error
            time.sleep(1)

    def await_ready(self, seconds: int) -> None:
        """kind's own --wait covers only the control plane, and does not fail."""
        deadline = time.monotonic() + seconds
        for awaited in (
            ["--for=condition=Ready", "nodes", "--all"],
            ["--for=condition=Available", "--namespace=kube-system", "deployment/coredns"],
        ):
            patience = f"--timeout={min(seconds, 20)}s"
            self._kubectl("wait", patience, *awaited, seconds=deadline - time.monotonic())
        if not until(self._are_untainted, deadline - time.monotonic(), 1):
            raise NixlopsError(f"the cluster is not ready: a node has the taint {_NOT_READY}")

    def _are_untainted(self) -> bool:
        """The taint outlasts the condition by some seconds, and would keep a run off that node."""
        taints = "--output=jsonpath={.items[*].spec.taints[*].key}"
        return _NOT_READY not in self._kubectl("get", "nodes", taints).split()

    def announce_gpus(self, nodes: Sequence[Node], check_mode: bool) -> bool:
        """The label that NVIDIA's charts look for, and the runtime class that their pods need."""
        # A label that the GPU Operator has turned to false is its own.
        unlabelled = self._kubectl("get", "nodes", f"--selector=!{GPU_LABEL}", "--output=name")
        names = [node.name for node in nodes if f"node/{node.name}" in unlabelled.split()]
        has_class = self._kubectl("get", "runtimeclass/nvidia", "--ignore-not-found").strip()
        if names and not check_mode:
            self._kubectl("label", "--overwrite", "nodes", *names, f"{GPU_LABEL}=true")
        if not has_class and not check_mode:
            script = 'echo "$0" | "$@" create --filename=-'
            self._node.run("sh", "-c", script, json.dumps(_RUNTIME_CLASS), *_KUBECTL)
        return bool(names) or not has_class

    def restart_device_plugin(self, node: Node) -> None:
        """It has started while the node had every GPU, and would go on offering them."""
        on_node = f"--field-selector=spec.nodeName={node.name}"
        for selector in _DEVICE_PLUGINS:
            pods = ("pods", "--all-namespaces", f"--selector={selector}", on_node)
            self._kubectl("delete", *pods, "--timeout=60s")
