"""The Kubernetes objects of a run, as plain data. Each is named and labelled after its run."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils.contract import layout
from ...module_utils.contract.layout import Access
from ...module_utils.contract.names import GO_ARCHITECTURES, RUN_LABEL, TCP_IS_GUESSED
from ...module_utils.etcd import server
from ...module_utils.etcd.client import plain_access
from ...module_utils.overlay import merge
from ..settings.pods import Pods
from ..settings.profiles import LOCKED_DOWN

Object = dict[str, Any]
PART_LABEL = "nixlops.bench/part"
MANAGED = {"app.kubernetes.io/managed-by": "nixlops"}
WORKER = "worker"
ETCD = "etcd"
DOMAIN_API = "resource.nvidia.com/v1beta1"
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_ETCD_PORT = 2379
_KEPT_SECONDS = 24 * 3600  # after a Job has ended, for a late collect.yml


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def run_name(token: str) -> str:
    return f"nixlops-{token}"


def volume_name(mount_path: str) -> str:
    return mount_path.strip("/").replace("/", "-")


def literal(text: str) -> str:
    """Kubernetes would expand $(NAME) in a command or a variable."""
    return text.replace("$", "$$")


def login_content(host: str, username: str, password: str) -> Object:
    """The fields of a pull secret."""
    auth = base64.b64encode(f"{username}:{password}".encode()).decode()
    content = {".dockerconfigjson": json.dumps({"auths": {host: {"auth": auth}}})}
    return {"type": "kubernetes.io/dockerconfigjson", "stringData": content}


def on_node(name: str) -> Object:
    """Unlike nodeName, this leaves the scheduler to check resources and taints, and to say why."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


def pod_template(
    labels: Mapping[str, str],
    container: Object,
    pull_secrets: Sequence[str],
    tolerations: Sequence[Object],
    **further: Any,
) -> Object:
    """A pod of one container, which gets nothing from the cluster that it has not asked for."""
    spec = {
        "automountServiceAccountToken": False,
        # A Service named etcd would otherwise set ETCD_* variables, which etcd obeys.
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": name} for name in pull_secrets],
        "tolerations": list(tolerations),
        "containers": [{**container, "terminationMessagePolicy": "FallbackToLogsOnError"}],
    }
    labels = {**labels, "sidecar.istio.io/inject": "false"}
    return {"metadata": {"labels": labels}, "spec": spec | further}


def security(wanted: Object, assigns_users: bool) -> Object:
    """Where the cluster assigns each namespace its users, as OpenShift does, it admits no other."""
    is_any_user = assigns_users and wanted.get("runAsNonRoot")
    return {key: v for key, v in wanted.items() if key != "runAsUser" or not is_any_user}


@dataclass(frozen=True)
class Manifests:
    token: str
    namespace: str | None
    options: Pods
    pull_secrets: tuple[str, ...]
    assigns_users: bool = False
    node_count: int = 0

    def name(self, part: str | None = None) -> str:
        return "-".join(filter(None, (run_name(self.token), part)))

    def _labels(self, part: str | None = None) -> dict[str, str]:
        return {RUN_LABEL: self.token, **({PART_LABEL: part} if part else {})}

    def _object(self, version: str, kind: str, part: str | None, **content: Any) -> Object:
        labels = MANAGED | self._labels(part)
        metadata = {"name": self.name(part), "namespace": self.namespace, "labels": labels}
        return {"apiVersion": version, "kind": kind, "metadata": merge({}, metadata), **content}

    @property
    def _queue(self) -> dict[str, str]:
        return {k: v for k, v in self.options.metadata["labels"].items() if k == _QUEUE_LABEL}

    def _pod(
        self, labels: Mapping[str, str], container: Object, volumes: Mapping[str, Object]
    ) -> Object:
        names = {path: volume_name(path) for path in volumes}
        mounts = [{"name": name, "mountPath": path} for path, name in names.items()]
        return pod_template(
            labels,
            {**container, "volumeMounts": mounts},
            self.pull_secrets,
            self.options.tolerations,
            volumes=[{"name": names[path], **source} for path, source in volumes.items()],
        )

    def on_any_node(self, architecture: str, labels: Mapping[str, str]) -> Object:
        apart = {
            "labelSelector": {"matchLabels": {**self._labels(), "app": "nixl-benchmark"}},
            "topologyKey": "kubernetes.io/hostname",
        }
        return {
            "nodeSelector": {**labels, "kubernetes.io/arch": GO_ARCHITECTURES[architecture]},
            "affinity": {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
            },
        }

    def worker_pod(
        self,
        part: str,
        image: str,
        python: str,
        start: layout.Start,
        resources: Object,
        placement: Object,
        guesses_tcp: bool = False,
    ) -> Object:
        options = self.options
        env: list[Object] = [
            {"name": layout.START, "value": literal(json.dumps(start))},
            {"name": layout.POD_ADDRESS, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        ]
        # A CUDA image asks for all GPUs where nvidia is the default runtime.
        if not options.with_gpus:
            env.append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "none"})
        if guesses_tcp:
            env.append({"name": TCP_IS_GUESSED, "value": "1"})
        container = {
            "name": WORKER,
            "image": image,
            "command": list(map(literal, layout.container_command(python))),
            "env": env,
            "resources": resources,
            "securityContext": security(options.profile.security, self.assigns_users),
        }
        volumes: dict[str, Object] = {
            layout.CODE_DIR: {"configMap": {"name": self.name()}},
            layout.CONTAINER_DIR: {"emptyDir": {}},
            "/dev/shm": {"emptyDir": {"medium": "Memory"}},
        }
        pod = self._pod({"app": "nixl-benchmark"}, container, volumes | options.profile.volumes)
        spec = pod["spec"]
        spec.update(runtimeClassName=options.runtime_class, terminationGracePeriodSeconds=15)
        if options.host_network:
            spec.update(hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet")
        # What an overlay may not change: a worker runs once, and on its own node.
        spec = merge(
            merge(spec, options.spec), {**placement, "nodeName": None, "restartPolicy": "Never"}
        )
        metadata = merge(merge(pod["metadata"], options.metadata), {"labels": self._labels(part)})
        return {"metadata": metadata, "spec": spec}

    def job(self, part: str, pod: Object, seconds: int) -> Object:
        spec = {
            "backoffLimit": 0,
            "activeDeadlineSeconds": seconds,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": pod,
        }
        if self._queue:  # only the queue may start it
            spec["suspend"] = True
        job = self._object("batch/v1", "Job", part, spec=spec)
        # Queues and policies read the Job's labels and annotations.
        given = {kind: values for kind, values in self.options.metadata.items() if values}
        job["metadata"] = merge(job["metadata"] | given, job["metadata"])
        job["metadata"]["labels"]["app"] = "nixl-benchmark"
        return job

    def code(self, bundle: bytes, plans: str | None = None) -> Object:
        code = {layout.BUNDLE: base64.b64encode(bundle).decode()}
        data = {"data": {layout.PLANS: plans}} if plans else {}
        return self._object("v1", "ConfigMap", None, immutable=True, **data, binaryData=code)

    def login(self, host: str, username: str, password: str) -> Object:
        return self._object("v1", "Secret", None, **login_content(host, username, password))

    def compute_domain(self) -> Object:
        """With no number of nodes, a pod waits only for the IMEX daemon of its own node."""
        spec = {"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": self.name()}}}
        return self._object(DOMAIN_API, "ComputeDomain", None, spec=spec)

    def with_channel(self, pod: Object) -> Object:
        """The pod, with a claim on the IMEX channel of the run's ComputeDomain."""
        claim = {"name": "nixlops-imex"}
        spec = {
            "resourceClaims": [{**claim, "resourceClaimTemplateName": self.name()}],
            "containers": [{"name": WORKER, "resources": {"claims": [claim]}}],
        }
        return dict(merge(pod, {"spec": spec}))

    def network_policy(self) -> Object:
        """Neither etcd nor UCX asks for a login, so only the run's own pods may reach them."""
        own = {"matchLabels": self._labels()}
        ingress: list[Object] = [{"from": [{"podSelector": own}]}]
        if self.options.host_network:  # no selector matches such a pod
            ingress.append({"ports": [{"port": _ETCD_PORT}]})
        spec = {"podSelector": own, "policyTypes": ["Ingress"], "ingress": ingress}
        return self._object("networking.k8s.io/v1", "NetworkPolicy", None, spec=spec)

    def etcd_pod(self) -> Object:
        url = f"http://0.0.0.0:{_ETCD_PORT}"
        flags = [
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            "--data-dir=/data/etcd",
            *server.FLAGS,
        ]
        container = {
            "name": ETCD,
            "image": self.options.etcd_image,
            "command": ["etcd", *flags],
            "env": [{"name": name, "value": value} for name, value in server.ENVIRONMENT.items()],
            "ports": [{"containerPort": _ETCD_PORT}],
            "readinessProbe": {
                "httpGet": {"path": "/health", "port": _ETCD_PORT},
                "periodSeconds": 1,
                "timeoutSeconds": 5,
                "failureThreshold": 30,
            },
            # It compacts itself, but each worker's connections take about 0.3 MB.
            "resources": {
                "requests": {"cpu": "100m", "memory": f"{128 + self.node_count // 4}Mi"},
                "limits": {"cpu": "2", "memory": f"{1024 + self.node_count // 2}Mi"},
            },
            "securityContext": security(LOCKED_DOWN, self.assigns_users),
        }
        pod = self._pod(self._queue | self._labels(ETCD), container, {"/data": {"emptyDir": {}}})
        on_linux = {"kubernetes.io/os": "linux"}
        pod["spec"].update(terminationGracePeriodSeconds=1, nodeSelector=on_linux)
        return pod

    def etcd(self) -> list[Object]:
        labels = self._labels(ETCD)
        service = {"selector": labels, "ports": [{"port": _ETCD_PORT}]}
        spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": self.etcd_pod()}
        deployment = self._object("apps/v1", "Deployment", ETCD, spec=spec)
        deployment["metadata"]["labels"] |= self._queue
        return [self._object("v1", "Service", ETCD, spec=service), deployment]

    def etcd_access(self) -> Access:
        return plain_access(f"http://{self.name(ETCD)}:{_ETCD_PORT}")
