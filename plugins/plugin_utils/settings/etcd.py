"""The user's etcd, or where a private one comes from."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ...module_utils.contract.layout import Access
from ...module_utils.errors import NixlopsError
from . import values
from .variables import Group, variable


def _endpoint(written: str) -> str:
    if "@" in written:
        raise NixlopsError("nixlops_etcd_endpoint has a user name; only certificates are supported")
    try:
        url = urlsplit(written if "://" in written else f"http://{written}")
        port = "" if url.port else ":2379"
        if url.scheme in ("http", "https") and url.hostname and url.path in ("", "/"):
            return f"{url.scheme}://{url.netloc}{port}"
    except ValueError:
        pass
    raise NixlopsError(f"nixlops_etcd_endpoint is {written!r}; use http://host:port or https://...")


def _endpoints(name: str, written: Any) -> list[str]:
    listed = values.structure(name, written) or ""
    joined = ",".join(map(str, listed)) if isinstance(listed, list) else str(listed)
    endpoints = [_endpoint(part) for part in re.split(r"[,;\s]+", joined) if part]
    if len({endpoint.split(":")[0] for endpoint in endpoints}) > 1:
        raise NixlopsError(f"{name} mixes http and https")
    return endpoints


@dataclass(frozen=True)
class Etcd(Group):
    infix = "etcd_"

    endpoints: list[str] = variable(_endpoints, name="etcd_endpoint")
    ca_file: str | None = variable(values.optional)
    cert_file: str | None = variable(values.optional)
    key_file: str | None = variable(values.optional)
    host: str | None = variable(values.optional)
    url: str | None = variable(values.optional)
    sha256: str | None = variable(values.optional)

    def __post_init__(self) -> None:
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise NixlopsError(
                "etcd certificates are set, but nixlops_etcd_endpoint is not an https:// URL"
            )

    @property
    def uses_tls(self) -> bool:
        return any(endpoint.startswith("https:") for endpoint in self.endpoints)

    @property
    def access(self) -> Access | None:
        """None unless the user has an etcd."""
        access = Access(
            endpoints=self.endpoints,
            ca_file=self.ca_file,
            cert_file=self.cert_file,
            key_file=self.key_file,
        )
        return access if self.endpoints else None
