"""The kubeconfig and its credentials, which all threads share and one at a time renews.

The SDK is imported only on first use, so that a controller without it can still run all else.
"""

import importlib.util
import os
import ssl
import threading
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.errors import NixlopsError
from ..settings import paths
from ..settings.places import Cluster

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
# In a token's last five minutes, the SDK runs the credential plugin whenever it is asked.
_ASK_SECONDS = 60
_RENEW_SECONDS = 0.5
_IDLE_CONNECTIONS = 64


def require_sdk() -> None:
    if not importlib.util.find_spec("kubernetes"):
        raise NixlopsError("the controller lacks the Kubernetes SDK; run `pip install kubernetes`")


def _load(kubeconfig: str | None, context: str | None, folder: str) -> tuple[Any, str | None, str]:
    """The SDK's configuration, and the name and namespace of its context."""
    from kubernetes import client, config

    configuration: Any = client.Configuration()
    configuration.connection_pool_maxsize = _IDLE_CONNECTIONS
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


class Credentials:
    """As the kubeconfig gave them once. A client certificate is part of the connections."""

    def __init__(self, kubeconfig: str | None, context: str | None, folder: Path) -> None:
        from kubernetes import client, config

        try:
            self.configuration, self.context, self.namespace = _load(
                kubeconfig, context, str(folder)
            )
        except yaml.YAMLError as error:  # its message would quote the file
            raise NixlopsError("the kubeconfig is not valid YAML") from error
        except (config.ConfigException, OSError, LookupError, TypeError, ValueError) as error:
            raise NixlopsError(f"cannot use the kubeconfig: {error}") from error
        self.pool = client.ApiClient(self.configuration).rest_client.pool_manager
        # Without the hook, which would run the plugin a second time.
        hook, self.configuration.refresh_api_key_hook = (
            self.configuration.refresh_api_key_hook,
            None,
        )
        self.ask()
        self.configuration.refresh_api_key_hook = hook

    def ask(self) -> None:
        schemes = self.configuration.auth_settings().values()
        self.headers = {scheme["key"]: scheme["value"] for scheme in schemes if scheme["value"]}
        self.asked = time.monotonic()

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """For WebSockets, which do not go through the pool."""
        settings = self.configuration
        context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older clusters' authorities fail it
        if not settings.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
        return context


class Login:
    def __init__(self, cluster: Cluster, private_dir: Path) -> None:
        require_sdk()
        self._kubeconfig, self._folder = cluster.kubeconfig, private_dir
        self._lock = threading.Lock()
        self._credentials = first = Credentials(cluster.kubeconfig, cluster.context, private_dir)
        self._renewed = time.monotonic() - _RENEW_SECONDS
        self.server: str = first.configuration.host
        self.context, self.namespace = first.context, first.namespace

    def current(self) -> Credentials:
        with self._lock:
            if time.monotonic() > self._credentials.asked + _ASK_SECONDS:
                self._credentials.ask()
            return self._credentials

    def renew(self, refused: Credentials) -> None:
        """Read the kubeconfig again, and run its plugin, unless another thread just has."""
        with self._lock:
            if refused is not self._credentials:
                return
            if time.monotonic() < self._renewed + _RENEW_SECONDS:
                return
            try:
                fresh = Credentials(self._kubeconfig, self.context, self._folder)
            except NixlopsError:  # it may be in the middle of being rewritten
                fresh = refused
            # The SDK goes on without a token if the plugin fails. Another cluster's stays there.
            if (fresh.headers or not refused.headers) and fresh.configuration.host == self.server:
                self._credentials = fresh
            self._renewed = time.monotonic()
