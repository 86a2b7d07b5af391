"""A client for etcd's v3 JSON gateway (etcd 3.4 and later)."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ..contract.layout import Access
from ..errors import NixlopsError

TIMEOUT = 4
OnConnect = Callable[[socket.socket], None]


class EtcdError(NixlopsError):
    pass


class Change(NamedTuple):
    key: str  # to put, with no value, or the prefix of those to delete
    is_deletion: bool = False


def plain_access(endpoint: str) -> Access:
    return Access(endpoints=[endpoint], ca_file=None, cert_file=None, key_file=None)


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _key_value(entry: dict[str, Any]) -> tuple[str, str]:
    key, value = (base64.b64decode(entry.get(part, "")) for part in ("key", "value"))
    return key.decode(errors="replace"), value.decode(errors="replace")


def _prefix_range(prefix: str) -> dict[str, str]:
    return {"key": _encode(prefix), "range_end": _encode(prefix[:-1] + chr(ord(prefix[-1]) + 1))}


class Etcd:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._endpoints = list(access["endpoints"])
        self._tls: ssl.SSLContext | None = None
        self._line: http.client.HTTPConnection | None = None

    @classmethod
    def plain(cls, endpoint: str) -> Etcd:
        return cls(plain_access(endpoint))

    def _tls_context(self) -> ssl.SSLContext:
        if self._tls is None:
            access = self._access
            try:
                context = ssl.create_default_context(cafile=access["ca_file"])
                if access["cert_file"]:
                    context.load_cert_chain(access["cert_file"], access["key_file"], password="")
            except OSError as error:
                files = filter(None, (access["ca_file"], access["cert_file"], access["key_file"]))
                raise EtcdError(f"cannot load {', '.join(files)}: {error}") from error
            self._tls = context
        return self._tls

    def _connect(self, endpoint: str, timeout: float) -> http.client.HTTPConnection:
        # http.client, unlike urllib, ignores proxy variables; a proxy has no route to this etcd.
        url = urlsplit(endpoint)
        if url.scheme == "https":
            context = self._tls_context()
            return http.client.HTTPSConnection(url.netloc, timeout=timeout, context=context)
        return http.client.HTTPConnection(url.netloc, timeout=timeout)

    def _replies(
        self, path: str, request: dict[str, Any], timeout: float, connected: OnConnect | None = None
    ) -> Iterator[Any]:
        """The JSON lines of the answer, from the first endpoint that gives one."""
        failures = []
        for endpoint in self._endpoints:
            answered = False
            try:
                with contextlib.closing(self._connect(endpoint, timeout)) as connection:
                    connection.request("POST", f"/v3/{path}", json.dumps(request))
                    if connected:
                        connected(connection.sock)
                    response = connection.getresponse()
                    if response.status != 200:
                        body = response.read(200).decode(errors="replace").strip()
                        raise ValueError(f"HTTP {response.status} {body}")
                    self._endpoints = sorted(self._endpoints, key=endpoint.__ne__)
                    for line in response:
                        reply = json.loads(line)
                        reply = reply.get("result", reply)
                        if "header" not in reply:
                            raise ValueError(f"unexpected answer {line[:200]!r}")
                        answered = True
                        yield reply
                    raise ValueError("the connection was closed")
            except (OSError, ValueError, AttributeError, http.client.HTTPException) as error:
                failures.append(f"{endpoint} ({error})")
                if answered:
                    break
        raise EtcdError(f"cannot use etcd at {' or '.join(failures)}")

    def _call(self, path: str, **request: Any) -> Any:
        return next(self._replies(path, request, TIMEOUT))

    def _is_taken_on_line(self, path: str, request: dict[str, Any]) -> bool:
        """On a connection that stays open, which halves the round trips."""
        self._line = self._line or self._connect(self._endpoints[0], TIMEOUT)
        with contextlib.suppress(OSError, http.client.HTTPException):
            self._line.request("POST", f"/v3/{path}", json.dumps(request).encode())
            response = self._line.getresponse()
            if b'"succeeded"' in response.read() and response.status == 200:
                return True
        self._line.close()
        self._line = None
        return False

    def put(self, key: str, value: str, lease: str = "0") -> None:
        self._call("kv/put", key=_encode(key), value=_encode(value), lease=lease)

    def change(self, changes: Iterable[Change], lease: str) -> None:
        """In one request, and from one thread. No key may be put twice, or put and deleted."""
        steps = [
            {"request_delete_range": _prefix_range(key)}
            if is_deletion
            else {"request_put": {"key": _encode(key), "lease": lease}}
            for key, is_deletion in changes
        ]
        if not self._is_taken_on_line("kv/txn", {"success": steps}):
            self._call("kv/txn", success=steps)

    def read(self, prefix: str) -> tuple[dict[str, str], int]:
        """The keys under a prefix, and the revision that they are from. Needs a quorum."""
        reply = self._call("kv/range", **_prefix_range(prefix))
        return dict(map(_key_value, reply.get("kvs", []))), int(reply["header"]["revision"])

    def delete(self, prefix: str) -> int:
        return int(self._call("kv/deleterange", **_prefix_range(prefix)).get("deleted", 0))

    def grant(self, seconds: int) -> str:
        return str(self._call("lease/grant", TTL=seconds)["ID"])

    def renew(self, lease: str) -> bool:
        """False if the lease has run out."""
        return int(self._call("lease/keepalive", ID=lease).get("TTL", 0)) > 0

    def revoke(self, lease: str) -> None:
        self._call("lease/revoke", ID=lease)

    def watch(
        self, prefix: str, after: int, quiet: float, connected: OnConnect
    ) -> Iterator[tuple[str, str | None]]:
        """Changes after a revision; None is a deletion. Raises after `quiet` s of silence."""
        request = {"create_request": {**_prefix_range(prefix), "start_revision": after + 1}}
        for reply in self._replies("watch", request, quiet, connected):
            if reply.get("canceled"):
                raise EtcdError("etcd cancelled the watch")
            for event in reply.get("events", []):
                key, value = _key_value(event["kv"])
                yield key, None if event.get("type") == "DELETE" else value
