"""The Kubernetes objects of the fake GPUs, as plain data."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from ....module_utils.contract.names import FAKE_GPU_LABEL
from ...images.fake_gpu import places
from ...kube.manifests import MANAGED, Object, literal, login_content, pod_template
from ...settings.profiles import LOCKED_DOWN
from .options import FakeGpus

NAME = "nixlops-fake-gpu"
PLUGIN, EXPORTER = "plugin", "exporter"
OWN = {**MANAGED, "app.kubernetes.io/name": NAME}
PART_LABEL = "app.kubernetes.io/component"
KINDS = ("Job", "ServiceMonitor", "Service", "DaemonSet", "ConfigMap", "Secret")
_CONFIG = PurePosixPath(places.CONFIG)
# Root only since the node's folders belong to it.
_ROOT_WITHOUT_POWERS = {**LOCKED_DOWN, "runAsNonRoot": False, "runAsUser": 0}


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Manifests:
    options: FakeGpus
    image: str
    pull_secrets: Sequence[str]
    tolerations: Sequence[Object]

    def _object(self, version: str, kind: str, part: str | None, **content: Any) -> Object:
        name, labels = (f"{NAME}-{part}", OWN | {PART_LABEL: part}) if part else (NAME, OWN)
        metadata = {"name": name, "namespace": self.options.namespace, "labels": labels}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **content}

    def _pod(self, part: str, container: Object, **further: Any) -> Object:
        return pod_template(
            {**OWN, PART_LABEL: part},
            {"name": part, "image": self.image, **container},
            self.pull_secrets,
            self.tolerations,
            nodeSelector={FAKE_GPU_LABEL: "true"},
            terminationGracePeriodSeconds=10,
            **further,
        )

    def _daemon(self, part: str, flag: str, folder: Object, **further: Any) -> Object:
        from_pod = {"NODE": "spec.nodeName", "ADDRESS": "status.podIP"}
        container = {
            "args": [part, "--node=$(NODE)", flag],
            "env": [
                {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
                for name, path in from_pod.items()
            ],
            "resources": {
                "requests": {"cpu": "10m", "memory": "48Mi"},
                "limits": {"memory": "192Mi"},
            },
            "securityContext": _ROOT_WITHOUT_POWERS,
            "volumeMounts": [
                {"name": "config", "mountPath": str(_CONFIG.parent)},
                {"name": "sockets", "mountPath": folder["path"]},
            ],
        }
        volumes = [
            {"name": "config", "configMap": {"name": NAME}},
            {"name": "sockets", "hostPath": folder},
        ]
        spec = {
            "selector": {"matchLabels": OWN | {PART_LABEL: part}},
            "updateStrategy": {"rollingUpdate": {"maxUnavailable": "100%"}},
            "template": self._pod(part, container | further, volumes=volumes),
        }
        return self._object("apps/v1", "DaemonSet", part, spec=spec)

    def services(self) -> list[Object]:
        resource = f"--resource={self.options.resource}"
        port = {"name": "http", "port": places.PORT}
        selector = OWN | {PART_LABEL: EXPORTER}
        return [
            self._object("v1", "ConfigMap", None, data={_CONFIG.name: self.options.config_text}),
            self._daemon(PLUGIN, resource, {"path": places.PLUGIN_DIR, "type": "Directory"}),
            self._daemon(
                EXPORTER,
                "--address=$(ADDRESS)",
                {"path": places.SOCKET_DIR, "type": "DirectoryOrCreate"},
                ports=[{"name": "http", "containerPort": places.PORT}],
                readinessProbe={"tcpSocket": {"port": "http"}, "periodSeconds": 2},
            ),
            self._object("v1", "Service", EXPORTER, spec={"selector": selector, "ports": [port]}),
        ]

    def service_monitor(self) -> Object:
        node = {"sourceLabels": ["__meta_kubernetes_pod_node_name"], "targetLabel": "node"}
        spec = {
            "selector": {"matchLabels": OWN | {PART_LABEL: EXPORTER}},
            "endpoints": [{"port": "http", "interval": "5s", "relabelings": [node]}],
        }
        return self._object("monitoring.coreos.com/v1", "ServiceMonitor", EXPORTER, spec=spec)

    def login(self, host: str, username: str, password: str) -> Object:
        return self._object("v1", "Secret", None, **login_content(host, username, password))

    def job(self, workload: str) -> Object:
        """Named after its content, since a Job cannot be changed."""
        container = {
            "args": ["workload", f"--json={literal(workload)}"],
            "resources": {"requests": {"memory": "16Mi"}, "limits": {self.options.resource: "1"}},
            "securityContext": LOCKED_DOWN,
        }
        spec = {
            "completions": self.options.pods,
            "parallelism": self.options.pods,
            "template": self._pod("workload", container, restartPolicy="Never"),
        }
        job = self._object("batch/v1", "Job", "workload", spec=spec)
        job["metadata"]["name"] += f"-{digest(spec)}"
        return job
