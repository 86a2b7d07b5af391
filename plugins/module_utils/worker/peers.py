"""How workers find and signal each other through etcd.

Every key hangs on its writer's lease, so a dead worker's keys vanish and its peers notice. A worker
watches only its inbox and its present peer, so that etcd's load grows with the tests alone.
"""

from __future__ import annotations

import contextlib
import ipaddress
import threading
import time
from collections.abc import Callable, Sequence

from ..contract.layout import HEARTBEAT_SECONDS, SILENCE_SECONDS, Config
from ..contract.names import nixlbench_keys, signal_prefix, slug
from ..contract.schedule import Test
from ..contract.signatures import WORKER_GONE
from ..errors import NixlopsError
from ..etcd.client import Etcd, EtcdError
from ..etcd.mirror import RETRY_SECONDS, Mirror
from ..etcd.signing import Signer


def in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


class Peers:
    def __init__(self, etcd: Etcd, config: Config, changed: threading.Condition) -> None:
        self.group: str | None = None  # of the nixlbench that is running
        self.on_loss: Callable[[], None] = lambda: None  # of etcd, which is final
        self._etcd = etcd
        self._changed = changed
        self._prefix = signal_prefix(config["token"])
        self._name = config["node"]
        self._peer: tuple[str, Mirror] | None = None
        self._have_joined: set[str] = set()
        self._all_joined_by = 0.0
        self._finished: Mirror | None = None
        self._lost: str | None = None
        self._signer = Signer(config["key"])
        self._lease = etcd.grant(SILENCE_SECONDS)
        self._put(self._alive_key(self._name), config["address"] or "")
        in_background(self._keep_lease)
        self._inbox = self._mirror(self._inbox_key(self._name, ""))

    def _alive_key(self, node: str) -> str:
        return f"{self._prefix}alive/{slug(node)}/"

    def _inbox_key(self, node: str, signal: str) -> str:
        return f"{self._prefix}inbox/{slug(node)}/{signal}"

    def _finished_key(self, node: str, label: str) -> str:
        return f"{self._prefix}finished/{label}/{slug(node)}"

    def _put(self, key: str, value: str = "") -> None:
        self._etcd.put(self._signer.sealed(key, value), "", self._lease)

    def _lose(self, reason: str) -> None:
        with self._changed:
            self._lost = self._lost or f"{self._name} lost etcd: {reason}"
            self._changed.notify_all()
        self.on_loss()

    def _insist(self, request: Callable[[], object]) -> object:
        """Repeat a request for as long as the lease could still be alive."""
        deadline = time.monotonic() + SILENCE_SECONDS
        while not self._lost:
            try:
                return request()
            except EtcdError as error:
                if time.monotonic() > deadline:
                    self._lose(str(error))
                time.sleep(RETRY_SECONDS)
        return None

    def _keep_lease(self) -> None:
        while self._insist(lambda: self._etcd.renew(self._lease)):
            time.sleep(HEARTBEAT_SECONDS)
        self._lose("its lease ran out")

    def _mirror(self, prefix: str) -> Mirror:
        return Mirror(self._etcd, prefix, self._changed, self._insist, self._signer)

    def allow_to_join(self, seconds: int) -> None:
        """Whoever has not joined by then is gone."""
        self._all_joined_by = time.monotonic() + seconds

    def turn_to(self, node: str) -> None:
        """Make it the present peer."""
        if self._peer:
            name, alive = self._peer
            if name == node:
                return
            alive.close()
            self._have_joined.update([name] if alive.values else [])
        self._peer = (node, self._mirror(self._alive_key(node)))

    def send(self, node: str, signal: str, value: str = "") -> None:
        self._insist(lambda: self._put(self._inbox_key(node, signal), value))

    def received(self, signal: str) -> str | None:
        return self._inbox.values.get(self._inbox_key(self._name, signal))

    def discard(self, signals: str) -> None:
        """Delete the signals whose names begin so. A watch that starts anew reads all the rest."""
        self._insist(lambda: self._etcd.delete(self._inbox_key(self._name, signals)))

    def announce_end(self, label: str) -> None:
        self._insist(lambda: self._put(self._finished_key(self._name, label)))

    def await_ends(self, earlier: Sequence[Test]) -> None:
        """Wait until every node of these tests has announced its end, or is gone."""
        finished = self._finished = self._finished or self._mirror(f"{self._prefix}finished/")
        # The last first: once that has ended, the others need no watch.
        for test in reversed(earlier):
            for node in test.nodes:
                key = self._finished_key(node, test.label)
                if key not in finished.values:
                    self.turn_to(node)
                with self._changed:
                    while key not in finished.values and not self.why_gone():
                        self._changed.wait()

    def why_gone(self) -> str | None:
        """Of the present peer."""
        assert self._peer is not None
        name, alive = self._peer
        with self._changed:
            has_joined = alive.values or name in self._have_joined
            is_awaited = not has_joined and time.monotonic() < self._all_joined_by
            return self._lost or (None if alive.present or is_awaited else WORKER_GONE.format(name))

    def address(self) -> str:
        """Of the present peer."""
        assert self._peer is not None
        name, alive = self._peer
        with self._changed:
            # Its own watch may lag behind the inbox's.
            self._changed.wait_for(lambda: alive.values, HEARTBEAT_SECONDS)
            published = alive.values.get(self._alive_key(name), "")
        try:
            return str(ipaddress.ip_address(published))
        except ValueError as error:
            raise NixlopsError(f"{name} has published no valid address") from error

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
