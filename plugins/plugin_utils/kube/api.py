"""The Kubernetes API as plain JSON, with few requests at a time, each repeated while that helps.

The SDK's typed classes are left out: importing them would cost every task more than a second.
"""

import contextlib
import io
import json
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ..settings.places import Cluster
from . import execution
from .login import Credentials, Login
from .manifests import DOMAIN_API, MANAGED, Object, name_of
from .patience import (
    NO_ANSWER,
    PASSING,
    TURNED_AWAY,
    UNAUTHORIZED,
    ApiError,
    Patience,
    Value,
    error_of,
)

_TIMEOUT = 20
IN_FLIGHT = 32  # the server queues about 300 requests of one user
RESOURCES = {
    "ComputeDomain": ("resource.nvidia.com", "computedomains"),
    "ConfigMap": ("", "configmaps"),
    "DaemonSet": ("apps", "daemonsets"),
    "Deployment": ("apps", "deployments"),
    "Event": ("", "events"),
    "Job": ("batch", "jobs"),
    "NetworkPolicy": ("networking.k8s.io", "networkpolicies"),
    "Pod": ("", "pods"),
    "ResourceClaimTemplate": ("resource.k8s.io", "resourceclaimtemplates"),
    "Secret": ("", "secrets"),
    "Service": ("", "services"),
    "ServiceMonitor": ("monitoring.coreos.com", "servicemonitors"),
}


class Api:
    def __init__(
        self, cluster: Cluster, namespace: str | None, private_dir: Path, is_known: bool = False
    ) -> None:
        """A server that `is_known` has answered before, so its silence is waited out."""
        self._login, self._patience = Login(cluster, private_dir), Patience(is_known)
        self._in_flight = threading.BoundedSemaphore(IN_FLIGHT)
        self.server, self.context = self._login.server, self._login.context
        self.default_namespace = self._login.namespace
        self.namespace = namespace or self.default_namespace

    def _url(self, path: str, query: Mapping[str, Any]) -> str:
        given = {name: value for name, value in query.items() if value is not None}
        return f"{self.server}{path}?{urlencode(given, doseq=True)}"

    def _request(self, send: Callable[[Credentials], Value], passing: Collection[int]) -> Value:
        def attempt() -> Value:
            with self._in_flight:
                credentials = self._login.current()
                try:
                    return send(credentials)
                except ApiError as error:
                    if error.status == UNAUTHORIZED:
                        self._login.renew(credentials)
                    raise

        return self._patience.insist(attempt, passing)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        import urllib3

        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = getattr(error, "reason", None) or error
            raise ApiError(NO_ANSWER, f"no answer from {self.server}: {cause}") from error

    def _response(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Any = None,
        passing: Collection[int] = PASSING,
        quiet: float | None = None,
    ) -> Any:
        """With `quiet` it is a stream, which may be silent for so long, and no longer in flight."""
        import urllib3

        patch = "apply-patch+yaml" if "fieldManager" in query else "merge-patch+json"
        kind = f"application/{patch if method == 'PATCH' else 'json'}"

        def send(credentials: Credentials) -> Any:
            with self._connected():
                response = credentials.pool.request(
                    method,
                    self._url(path, query),
                    body=None if body is None else json.dumps(body),
                    headers={**credentials.headers, "Content-Type": kind, "User-Agent": "nixlops"},
                    timeout=urllib3.Timeout(connect=5, read=quiet or _TIMEOUT),
                    retries=False,
                    preload_content=not quiet,
                )
                if response.status >= 300:
                    raise error_of(response.status, response.headers, response.data)
                return response

        return self._request(send, passing)

    def _parsed(self, text: bytes) -> Object:
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError) as error:
            raise ApiError(NO_ANSWER, f"{self.server} is not a Kubernetes API server") from error

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Object:
        return self._parsed(self._response(method, path, query, body).data)

    def rest(self) -> None:
        """Close the idle connections."""
        self._login.current().pool.clear()

    def find(self, path: str, method: str = "GET", body: Any = None, **query: Any) -> Object | None:
        """None for what is not there."""
        try:
            return self.call(method, path, body, **query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def path(self, kind: str, name: str | None = None, version: str = "v1") -> str:
        group, plural = RESOURCES[kind]
        group_version = DOMAIN_API if kind == "ComputeDomain" else f"{group}/{version}"
        root = f"/apis/{group_version}" if group else "/api/v1"
        return "/".join(filter(None, (root, "namespaces", self.namespace, plural, name)))

    def pages(self, path: str, **query: Any) -> Iterator[Object]:
        while True:
            page = self.call("GET", path, limit=500, **query)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def items(self, path: str, **query: Any) -> list[Object]:
        return [item for page in self.pages(path, **query) for item in page["items"] or []]

    def _lines(self, path: str, query: Mapping[str, Any], quiet: float) -> Iterator[bytes]:
        response = self._response("GET", path, query, None, TURNED_AWAY, quiet)
        with self._connected(), response:
            yield from response

    def watch(self, path: str, version: str, seconds: int, **query: Any) -> Iterator[Object]:
        """The changes since a list had this version, for so many seconds."""
        query |= {"watch": "true", "allowWatchBookmarks": "true"}
        query |= {"resourceVersion": version, "timeoutSeconds": seconds}
        for change in map(self._parsed, self._lines(path, query, seconds + _TIMEOUT)):
            if change["type"] == "ERROR":
                raise ApiError(change["object"].get("code", 500), change["object"]["message"])
            yield change

    def create(self, content: Object, dry_run: bool = False) -> Object:
        """For names that only this run has: one that is taken means that an answer was lost."""
        kind, dry = content["kind"], "All" if dry_run else None
        try:
            return self.call("POST", self.path(kind), content, fieldValidation="Strict", dryRun=dry)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        # A run may read no other kind, and needs the UID of no other.
        return self.call("GET", self.path(kind, name_of(content))) if kind == "Job" else content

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

    def log(self, pod: str, container: str, follow: float = 0, **query: Any) -> Iterator[str]:
        """`follow` is how long it may be silent. A 5xx may be the node's own, and stands."""
        path, query["container"] = f"{self.path('Pod', pod)}/log", container
        lines: Iterator[bytes]
        if follow:
            lines = self._lines(path, {**query, "follow": "true"}, follow)
        else:
            lines = io.BytesIO(self._response("GET", path, query, None, TURNED_AWAY).data)
        return (line.decode(errors="replace") for line in lines)

    def execute(self, pod: str, container: str, command: list[str], line: str) -> str:
        """Run a command that reads one line, and return its output."""
        query = {"container": container, "command": command}
        query |= dict.fromkeys(("stdin", "stdout", "stderr"), "true")
        url = "ws" + self._url(f"{self.path('Pod', pod)}/exec", query).removeprefix("http")
        return self._request(lambda credentials: execution.run(credentials, url, line), TURNED_AWAY)
