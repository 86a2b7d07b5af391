"""The Kubernetes API as plain JSON. The SDK brings the kubeconfig, logins and WebSockets.

Its typed classes are left out: importing them would cost every task more than a second. And it is
imported only here, on first use, so that a controller without it can still run all else.
"""

import contextlib
import importlib.util
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from ...module_utils.errors import NixlopsError
from ..settings import paths
from ..settings.places import Cluster
from .manifests import MANAGED, Object

_TIMEOUT = 20
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
RESOURCES = {
    "ConfigMap": ("", "configmaps"),
    "DaemonSet": ("apps", "daemonsets"),
    "Deployment": ("apps", "deployments"),
    "Event": ("", "events"),
    "Job": ("batch", "jobs"),
    "NetworkPolicy": ("networking.k8s.io", "networkpolicies"),
    "Pod": ("", "pods"),
    "Secret": ("", "secrets"),
    "Service": ("", "services"),
    "ServiceMonitor": ("monitoring.coreos.com", "servicemonitors"),
}


class ApiError(NixlopsError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(" ".join(message.split()))
        self.status = status  # 0 if no answer came


def require_sdk() -> None:
    if not importlib.util.find_spec("kubernetes"):
        raise NixlopsError("the controller lacks the Kubernetes SDK; run `pip install kubernetes`")


def _load(kubeconfig: str | None, context: str | None, folder: str) -> tuple[Any, str | None, str]:
    """The SDK's configuration, and the name and namespace of its context."""
    from kubernetes import client, config

    configuration: Any = client.Configuration()
    path = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = [paths.expanded(part) for part in path.split(os.pathsep)]
    if not any(file.is_file() for file in files):
        if kubeconfig or not _OWN_NAMESPACE.exists():
            raise NixlopsError(f"there is no kubeconfig at {path}")
        config.load_incluster_config(configuration)
        return configuration, None, _OWN_NAMESPACE.read_text().strip()
    # The SDK writes keys to files, and removes them only at an exit that Ansible's forks skip.
    config.load_kube_config(path, context, configuration, False, temp_file_path=folder)
    contexts, active = config.kube_config.KubeConfigMerger(path).config["contexts"].value, context
    active = active or config.list_kube_config_contexts(path)[1]["name"]
    chosen = next(entry.value for entry in contexts if entry["name"] == active)
    return configuration, active, chosen["context"].get("namespace") or "default"


class Api:
    def __init__(self, cluster: Cluster, namespace: str | None, private_dir: Path) -> None:
        require_sdk()
        import urllib3
        from kubernetes import client, config

        try:
            self._configuration, self.context, default = _load(
                cluster.kubeconfig, cluster.context, str(private_dir)
            )
        except yaml.YAMLError as error:  # its message would quote the file
            raise NixlopsError("the kubeconfig is not valid YAML") from error
        except (config.ConfigException, OSError, LookupError, TypeError, ValueError) as error:
            raise NixlopsError(f"cannot use the kubeconfig: {error}") from error
        self.default_namespace = default
        self.namespace = namespace or default
        self.server: str = self._configuration.host
        self._configuration.retries = urllib3.Retry(total=2, status=2, status_forcelist=[429])
        self._configuration.connection_pool_maxsize = 64
        self._pool = client.ApiClient(self._configuration).rest_client.pool_manager

    def _url(self, path: str, query: Mapping[str, Any]) -> str:
        given = {name: value for name, value in query.items() if value is not None}
        return f"{self.server}{path}?{urlencode(given, doseq=True)}"

    def _login(self) -> dict[str, str]:
        schemes = self._configuration.auth_settings().values()
        return {scheme["key"]: scheme["value"] for scheme in schemes if scheme["value"]}

    @contextlib.contextmanager
    def _open(
        self, method: str, path: str, query: Mapping[str, Any], body: Any, quiet: float
    ) -> Iterator[Any]:
        import urllib3

        patch = "apply-patch+yaml" if "fieldManager" in query else "merge-patch+json"
        kind = f"application/{patch if method == 'PATCH' else 'json'}"
        try:
            response = self._pool.request(
                method,
                self._url(path, query),
                body=None if body is None else json.dumps(body),
                headers={**self._login(), "Content-Type": kind, "User-Agent": "nixlops"},
                timeout=urllib3.Timeout(connect=5, read=quiet),
                preload_content=False,
            )
            with response:
                if response.status >= 300:
                    message = response.data.decode(errors="replace")
                    with contextlib.suppress(ValueError, LookupError, TypeError):
                        message = json.loads(message)["message"]
                    raise ApiError(response.status, message[:1500] or str(response.reason))
                yield response
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = getattr(error, "reason", None) or error
            raise ApiError(0, f"no answer from {self.server}: {cause}") from error

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Object:
        with self._open(method, path, query, body, _TIMEOUT) as response:
            try:
                return dict(json.loads(response.data))
            except (ValueError, TypeError) as error:
                raise ApiError(0, f"{self.server} is not a Kubernetes API server") from error

    def find(self, path: str, method: str = "GET", body: Any = None, **query: Any) -> Object | None:
        """None for what is not there."""
        try:
            return self.call(method, path, body, **query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def path(self, kind: str, name: str | None = None) -> str:
        group, plural = RESOURCES[kind]
        root = f"/apis/{group}/v1" if group else "/api/v1"
        return "/".join(filter(None, (root, "namespaces", self.namespace, plural, name)))

    def items(self, path: str, **query: Any) -> list[Object]:
        found: list[Object] = []
        while True:
            page = self.call("GET", path, limit=500, **query)
            found += page["items"] or []
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return found

    def create(self, content: Object, dry_run: bool = False) -> Object:
        dry = "All" if dry_run else None
        path = self.path(content["kind"])
        return self.call("POST", path, content, fieldValidation="Strict", dryRun=dry)

    def delete(self, kind: str, name: str) -> None:
        self.find(self.path(kind, name), "DELETE", propagationPolicy="Background")

    def apply(self, content: Object, dry_run: bool = False) -> Object:
        path = self.path(content["kind"], content["metadata"]["name"])
        query = {"fieldManager": "nixlops", "force": "true", "fieldValidation": "Strict"}
        return self.call("PATCH", path, content, dryRun="All" if dry_run else None, **query)

    def provide_privileged_namespace(self) -> None:
        """For pods that mount folders of their node. One that is there stays as it is."""
        if not self.find(f"/api/v1/namespaces/{self.namespace}"):
            labels = MANAGED | {"pod-security.kubernetes.io/enforce": "privileged"}
            metadata = {"name": self.namespace, "labels": labels}
            self.call("POST", "/api/v1/namespaces", {"metadata": metadata})

    def log(self, pod: str, container: str, quiet: float = _TIMEOUT, **query: Any) -> Iterator[str]:
        path = f"{self.path('Pod', pod)}/log"
        with self._open("GET", path, {"container": container, **query}, None, quiet) as response:
            for line in response:
                yield line.decode(errors="replace")

    def execute(self, pod: str, container: str, command: list[str], line: str) -> str:
        """Run a command that reads one line, and return its output."""
        from kubernetes.stream import ws_client

        query = {"container": container, "command": command}
        query |= dict.fromkeys(("stdin", "stdout", "stderr"), "true")
        url = "ws" + self._url(f"{self.path('Pod', pod)}/exec", query).removeprefix("http")
        try:
            session = ws_client.WSClient(self._configuration, url, self._login(), capture_all=False)
            with contextlib.closing(session):
                session.write_stdin(line + "\n")
                session.run_forever(timeout=2 * _TIMEOUT)
                output, errors, status = (session.read_channel(number) for number in (1, 2, 3))
        except Exception as error:  # the WebSocket library has no common base with the SDK
            raise ApiError(0, f"cannot enter the pod: {str(error).split('-+-+-')[-1]}") from error
        if '"Success"' not in status:
            raise ApiError(0, f"cannot use the pod: {errors[-300:] or status or 'no answer'}")
        return str(output)
