"""What Docker's daemon does not offer of a registry's API: manifests and labels."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict
from urllib.parse import urlencode, urljoin, urlsplit

from ..errors import NixlopsError
from .reference import DOCKER_HUB, Reference

_TIMEOUT = 15
_DOCKER_IMAGE = "application/vnd.docker.distribution.manifest.v2+json"
_DOCKER_INDEX = "application/vnd.docker.distribution.manifest.list.v2+json"
_OCI_INDEX = "application/vnd.oci.image.index.v1+json"
_ACCEPTED = [_DOCKER_IMAGE, _DOCKER_INDEX, _OCI_INDEX, "application/vnd.oci.image.manifest.v1+json"]
_LOOPBACK = re.compile(r"(localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?")


class Refused(NixlopsError):
    """The registry wants another login."""


class Login(TypedDict, total=False):
    """As the Docker SDK takes it."""

    username: str
    password: str
    identitytoken: str


class Published(NamedTuple):
    digest: str
    images: dict[str, dict[str, Any]]  # the entry of an index, by Go's name of the architecture


class _Reply(NamedTuple):
    status: int
    headers: Any
    body: bytes

    @property
    def problem(self) -> str:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return f"HTTP {self.status}, {json.loads(self.body)['errors'][0]['message']}"
        return f"HTTP {self.status}"

    @property
    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(self.body).hexdigest()}"

    def document(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError, TypeError):
            return dict(json.loads(self.body))
        raise NixlopsError(f"the answer is not that of a registry: {self.body[:80]!r}")


def is_loopback(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(host))


class Repository:
    def __init__(self, image: Reference, login: Login | None, insecure: bool) -> None:
        self._image = image
        self._login = login or {}
        self._authorization: str | None = None
        self._server = "registry-1.docker.io" if image.host == DOCKER_HUB else image.host
        # As in Docker, a registry on loopback needs no certificate.
        self._insecure = insecure or is_loopback(image.host)
        self._schemes = ["https", "http"] if self._insecure else ["https"]
        tls = ssl.create_default_context()
        with contextlib.suppress(OSError):
            for certificate in Path("/etc/docker/certs.d", image.host).glob("*.crt"):
                tls.load_verify_locations(certificate)
        if self._insecure:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        proxies = urllib.request.ProxyHandler({} if is_loopback(image.host) else None)
        self._opener = urllib.request.build_opener(
            proxies, urllib.request.HTTPSHandler(context=tls)
        )

    def _send(self, request: urllib.request.Request, authorization: str | None) -> _Reply:
        if authorization:  # not for the storage that a blob is redirected to
            request.add_unredirected_header("Authorization", authorization)
        try:
            with self._opener.open(request, timeout=_TIMEOUT) as response:
                return _Reply(response.status, response.headers, response.read())
        except urllib.error.HTTPError as error:
            with error:
                return _Reply(error.code, error.headers, error.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            hint = "; see nixlops_registry_insecure" if isinstance(cause, ssl.SSLError) else ""
            raise NixlopsError(
                f"cannot reach the registry {request.host}: {cause}{hint}"
            ) from error

    def _answer(self, challenge: str) -> str | None:
        """The Authorization header that a challenge asks for."""
        pair = f"{self._login.get('username')}:{self._login.get('password')}".encode()
        basic = f"Basic {base64.b64encode(pair).decode()}" if self._login.get("password") else None
        if not challenge.lower().startswith("bearer"):
            return basic
        asked = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = asked.get("realm", "")
        if urlsplit(realm).scheme not in ("https", "http" if self._insecure else "https"):
            raise NixlopsError(f"{self._image.host} asks for a login at {realm!r}, without TLS")
        query = {name: asked[name] for name in ("service", "scope") if name in asked}
        if self._login.get("identitytoken"):
            query.update(grant_type="refresh_token", refresh_token=self._login["identitytoken"])
            request = urllib.request.Request(realm, urlencode(query).encode())
        else:
            request = urllib.request.Request(f"{realm}{'?&'['?' in realm]}{urlencode(query)}")
        reply = self._send(request, basic)
        granted = reply.document() if reply.status == 200 else {}
        token = granted.get("token") or granted.get("access_token")
        return f"Bearer {token}" if token else None

    def _call(self, method: str, path: str, body: bytes | None = None, kind: str = "") -> _Reply:
        def attempt() -> _Reply:
            url = urljoin(f"{self._schemes[0]}://{self._server}/v2/{self._image.repository}/", path)
            headers = {"Accept": ", ".join(_ACCEPTED), **({"Content-Type": kind} if kind else {})}
            request = urllib.request.Request(url, body, headers, method=method)
            try:
                return self._send(request, self._authorization)
            except NixlopsError:
                if len(self._schemes) == 1:
                    raise
                self._schemes.pop(0)
                return attempt()

        reply = attempt()
        if reply.status == 401:
            self._authorization = self._answer(reply.headers.get("WWW-Authenticate", ""))
            reply = attempt()
        if reply.status in (401, 403):
            user = self._login.get("username")
            who = f"the login of user {user}" if user else "access without a login"
            raise Refused(
                f"{self._image.name} refuses {who} ({reply.problem}); check the image's name, and "
                "nixlops_registry_username and nixlops_registry_password or `docker login`"
            )
        if reply.status >= 300 and (method, reply.status) != ("GET", 404):
            raise NixlopsError(f"{self._image.name} answers {method} with {reply.problem}")
        return reply

    def _config(self, manifest: Mapping[str, Any]) -> dict[str, Any]:
        if "config" not in manifest:
            raise NixlopsError(f"{self._image.name} has a manifest of an unknown kind")
        return self._call("GET", f"blobs/{manifest['config']['digest']}").document()

    def find(self, version: str) -> Published | None:
        """The Linux images under a tag or digest."""
        reply = self._call("GET", f"manifests/{version}")
        if reply.status == 404:
            return None
        manifest = reply.document()
        entries = manifest.get("manifests")
        if entries is None:
            config = self._config(manifest)
            platform = {name: config.get(name) for name in ("architecture", "os")}
            kind = manifest.get("mediaType") or reply.headers.get_content_type()
            size = len(reply.body)
            entries = [
                {"mediaType": kind, "digest": reply.digest, "size": size, "platform": platform}
            ]
        linux = (entry for entry in entries if entry.get("platform", {}).get("os") == "linux")
        return Published(reply.digest, {e["platform"]["architecture"]: e for e in linux})

    def labels(self, digest: str) -> dict[str, str]:
        config = self._config(self._call("GET", f"manifests/{digest}").document())
        return dict(config.get("config", {}).get("Labels") or {})

    def check_push(self) -> None:
        """Open an upload and drop it, which needs the right to push and stores nothing."""
        location = self._call("POST", "blobs/uploads/", b"").headers.get("Location", "")
        if location and urlsplit(location).netloc in ("", self._server):
            with contextlib.suppress(NixlopsError):
                self._call("DELETE", location)

    def combine(self, tag: str, images: Sequence[Mapping[str, Any]]) -> bool:
        """Make the tag an index of these images, and say whether that changed it."""
        kind = _DOCKER_INDEX if all(i["mediaType"] == _DOCKER_IMAGE for i in images) else _OCI_INDEX
        index = {"schemaVersion": 2, "mediaType": kind, "manifests": images}
        body = json.dumps(index, sort_keys=True).encode()
        if self._call("GET", f"manifests/{tag}").body == body:
            return False
        self._call("PUT", f"manifests/{tag}", body, kind)
        return True
