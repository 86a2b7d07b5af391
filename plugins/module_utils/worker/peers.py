"""How workers find and signal each other through etcd.

Every key hangs on its writer's lease, so a dead worker's keys vanish and its peers notice.
"""

from __future__ import annotations

import contextlib
import ipaddress
import threading
import time
from collections.abc import Callable, Sequence

from ..errors import NixlopsError
from ..etcd.client import Etcd, EtcdError
from ..names import nixlbench_keys, signal_prefix, slug
from ..schedule import Test
from ..signatures import WORKER_GONE
from .layout import HEARTBEAT_SECONDS, SILENCE_SECONDS, Config

_RETRY_SECONDS = 0.5
_WATCH_QUIET_SECONDS = 30


def in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


class Peers:
    def __init__(self, etcd: Etcd, config: Config, changed: threading.Condition) -> None:
        self.group: str | None = None  # of the nixlbench that is running
        self._etcd = etcd
        self._changed = changed
        self._prefix = signal_prefix(config["token"])
        self._name = config["node"]
        self._addresses: dict[str, str] = {}
        self._inbox: dict[str, str] = {}
        self._finished: dict[str, str] | None = None
        self._lost: str | None = None
        self._lease = etcd.grant(SILENCE_SECONDS)
        etcd.put(self._alive_key(self._name), config["address"] or "", self._lease)
        in_background(self._keep_lease)

    def _alive_key(self, node: str) -> str:
        return f"{self._prefix}alive/{slug(node)}"

    def _inbox_key(self, node: str, signal: str) -> str:
        return f"{self._prefix}inbox/{slug(node)}/{signal}"

    def _finished_key(self, node: str, label: str) -> str:
        return f"{self._prefix}finished/{label}/{slug(node)}"

    def _lose(self, reason: str) -> None:
        with self._changed:
            self._lost = self._lost or f"{self._name} lost etcd: {reason}"
            self._changed.notify_all()

    def _insist(self, request: Callable[[], object]) -> object:
        """Repeat a request for as long as the lease could still be alive."""
        deadline = time.monotonic() + SILENCE_SECONDS
        while not self._lost:
            try:
                return request()
            except EtcdError as error:
                if time.monotonic() > deadline:
                    self._lose(str(error))
                time.sleep(_RETRY_SECONDS)
        return None

    def _keep_lease(self) -> None:
        while self._insist(lambda: self._etcd.renew(self._lease)):
            time.sleep(HEARTBEAT_SECONDS)
        self._lose("its lease ran out")

    def _mirror(self, prefix: str, copy: dict[str, str], forget_deleted: bool) -> None:
        def load() -> int:
            keys, revision = self._etcd.read(prefix)
            with self._changed:
                if forget_deleted:
                    copy.clear()
                copy.update(keys)
                self._changed.notify_all()
            return revision

        def follow(revision: object) -> None:
            while isinstance(revision, int):
                with contextlib.suppress(EtcdError):
                    for key, value in self._etcd.watch(prefix, revision, _WATCH_QUIET_SECONDS):
                        with self._changed:
                            if value is not None:
                                copy[key] = value
                            elif forget_deleted:
                                copy.pop(key, None)
                            self._changed.notify_all()
                time.sleep(_RETRY_SECONDS)
                revision = self._insist(load)

        first = self._insist(load)
        in_background(lambda: follow(first))

    def start_listening(self, nodes: list[str], patience: int) -> None:
        """Whoever has not joined within `patience` seconds is gone."""
        self._mirror(self._alive_key(""), self._addresses, forget_deleted=True)
        self._mirror(self._inbox_key(self._name, ""), self._inbox, forget_deleted=False)
        awaited = set(map(self._alive_key, nodes))

        def all_have_come() -> bool:
            awaited.difference_update(self._addresses)
            return not awaited or bool(self._lost)

        with self._changed:
            self._changed.wait_for(all_have_come, patience)

    def send(self, node: str, signal: str, value: str = "") -> None:
        self._insist(lambda: self._etcd.put(self._inbox_key(node, signal), value, self._lease))

    def received(self, signal: str) -> str | None:
        return self._inbox.get(self._inbox_key(self._name, signal))

    def announce_end(self, label: str) -> None:
        self._insist(lambda: self._etcd.put(self._finished_key(self._name, label), "", self._lease))

    def await_ends(self, earlier: Sequence[Test]) -> None:
        """Wait until every node of these tests has announced its end, or is gone."""
        if self._finished is None:
            self._finished = {}
            self._mirror(f"{self._prefix}finished/", self._finished, forget_deleted=False)
        finished = self._finished

        def all_over() -> bool:
            return all(
                self._finished_key(node, test.label) in finished or self.why_gone(node)
                for test in earlier
                for node in test.nodes
            )

        with self._changed:
            self._changed.wait_for(all_over)

    def why_gone(self, node: str) -> str | None:
        with self._changed:
            present = self._alive_key(node) in self._addresses
        return self._lost or (None if present else WORKER_GONE.format(node))

    def address_of(self, node: str) -> str:
        try:
            with self._changed:
                return str(ipaddress.ip_address(self._addresses[self._alive_key(node)]))
        except (KeyError, ValueError) as error:
            raise NixlopsError(f"{node} has published no valid address") from error

    def forget_group(self) -> None:
        """nixlbench leaves keys without a lease."""
        group, self.group = self.group, None
        if group:
            with contextlib.suppress(EtcdError):
                self._etcd.delete(nixlbench_keys(group) + "/")

    def leave(self) -> None:
        """Remove this worker's keys now, which also tells its peers that it is gone."""
        self.forget_group()
        with contextlib.suppress(EtcdError):
            self._etcd.revoke(self._lease)
