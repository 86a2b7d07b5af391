"""How workers find and signal each other through etcd.

Every key hangs on its writer's lease, so a dead worker's keys vanish and its peers notice. A worker
watches only its inbox and its present peers, so that etcd's load grows with the tests alone.
"""

from __future__ import annotations

import contextlib
import ipaddress
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator

from ..contract.layout import HEARTBEAT_SECONDS, SILENCE_SECONDS, Config
from ..contract.names import nixlbench_keys, signal_prefix, slug
from ..contract.signatures import WORKER_GONE
from ..errors import NixlopsError
from ..etcd.client import Change, Etcd, EtcdError
from ..etcd.mirror import RETRY_SECONDS, Mirror
from ..etcd.outbox import Outbox
from ..etcd.signing import Signer

ALIVE = "alive"  # the topic on which each worker posts its address


def in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


class Board:
    """What workers have posted on a topic. They go by their slugs here."""

    def __init__(self, prefix: str, mirror: Mirror) -> None:
        self._prefix = prefix
        self._mirror = mirror

    @property
    def values(self) -> list[str]:
        return list(self._mirror.values.values())

    @property
    def living(self) -> list[str]:
        return [key[len(self._prefix) : -1] for key in self._mirror.present]

    def has_posted(self, worker: str) -> bool:
        return f"{self._prefix}{worker}/" in self._mirror.values

    def is_living(self, worker: str) -> bool:
        return f"{self._prefix}{worker}/" in self._mirror.present


class Peers:
    def __init__(self, etcd: Etcd, config: Config, changed: threading.Condition) -> None:
        self.groups: set[str] = set()  # of the nixlbenches that are running
        self.lost: str | None = None
        self.on_loss: Callable[[], None] = lambda: None  # of etcd, which is final
        self._etcd = etcd
        self._changed = changed
        self._prefix = signal_prefix(config["token"])
        self._name = config["node"]
        self._present: dict[str, Mirror] = {}
        self._have_joined: set[str] = set()
        self._used: dict[str, str] = {}  # signals that are to be deleted, to their last
        self._all_joined_by = 0.0
        self._wave = ("", math.inf)
        self._signer = Signer(config["key"])
        self._lease = etcd.grant(SILENCE_SECONDS)
        self._put(self._alive_key(self._name), config["address"] or "")
        in_background(self._keep_lease)
        self._outbox = Outbox(lambda batch: self._insist(lambda: etcd.change(batch, self._lease)))
        self._inbox = self._mirror(self._inbox_key(self._name, ""))

    def _alive_key(self, node: str) -> str:
        return f"{self._prefix}{ALIVE}/{slug(node)}/"

    def _inbox_key(self, node: str, signal: str) -> str:
        return f"{self._prefix}inbox/{slug(node)}/{signal}"

    def _put(self, key: str, value: str = "") -> None:
        self._etcd.put(self._signer.sealed(key, value), "", self._lease)

    def _lose(self, reason: str) -> None:
        with self._changed:
            self.lost = self.lost or f"{self._name} lost etcd: {reason}"
            self._changed.notify_all()
        self.on_loss()

    def _insist(self, request: Callable[[], object]) -> object:
        """Repeat a request for as long as the lease could still be alive."""
        deadline = time.monotonic() + SILENCE_SECONDS
        while not self.lost:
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

    def enter_wave(self, name: str, patience: int) -> None:
        """A worker that lives, but has not entered it by then, has not been given it."""
        self._wave = (name, time.monotonic() + patience)
        self._insist(lambda: self._put(self._alive_key(self._name) + name))

    def watch(self, node: str) -> None:
        """Add it to the present peers."""
        if node not in self._present:
            self._present[node] = self._mirror(self._alive_key(node))

    def turn_to(self, nodes: Collection[str]) -> None:
        """Make them the only present peers. No test may be running."""
        for name in self._present.keys() - nodes:
            alive = self._present.pop(name)
            alive.close()
            self._have_joined.update([name] if alive.values else [])
        for node in nodes:
            self.watch(node)

    def send(self, node: str, signal: str, value: str = "") -> None:
        self._outbox.add(Change(self._signer.sealed(self._inbox_key(node, signal), value)))

    def received(self, signal: str) -> str | None:
        return self._inbox.values.get(self._inbox_key(self._name, signal))

    def discard(self, signals: str, last: str) -> None:
        """Delete the signals whose names begin so, at a call when their `last` has come.

        A watch that starts anew reads all that are left.
        """
        with self._changed:
            self._used[signals] = signals + last
            for whole in [own for own, end in self._used.items() if self.received(end) is not None]:
                del self._used[whole]
                self._outbox.add(Change(self._inbox_key(self._name, whole), is_deletion=True))

    def flush(self) -> None:
        """Until all that was sent or discarded is so in etcd, or etcd is lost."""
        self._outbox.flush()

    def post(self, topic: str, value: str = "") -> None:
        """For whoever follows the topic."""
        self._insist(lambda: self._put(f"{self._prefix}{topic}/{slug(self._name)}/", value))

    @contextlib.contextmanager
    def following(self, topic: str) -> Iterator[Board]:
        prefix = f"{self._prefix}{topic}/"
        with contextlib.closing(self._mirror(prefix)) as mirror:
            yield Board(prefix, mirror)

    def why_gone(self, name: str) -> str | None:
        """Of a present peer."""
        alive = self._present[name]
        with self._changed:
            has_joined = alive.values or name in self._have_joined
            is_awaited = not has_joined and time.monotonic() < self._all_joined_by
            wave, due = self._wave
            is_left_out = (
                time.monotonic() > due and self._alive_key(name) + wave not in alive.values
            )
            is_there = (alive.present or is_awaited) and not is_left_out
            return self.lost or (None if is_there else WORKER_GONE.format(name))

    def address(self, name: str) -> str:
        """Of a present peer."""
        alive = self._present[name]
        with self._changed:
            # Its own watch may lag behind the inbox's.
            self._changed.wait_for(lambda: alive.values, HEARTBEAT_SECONDS)
            published = alive.values.get(self._alive_key(name), "")
        try:
            return str(ipaddress.ip_address(published))
        except ValueError as error:
            raise NixlopsError(f"{name} has published no valid address") from error

    def forget_group(self, group: str) -> None:
        """nixlbench leaves keys without a lease."""
        with contextlib.suppress(EtcdError):
            self._etcd.delete(nixlbench_keys(group) + "/")
        self.groups.discard(group)

    def leave(self) -> None:
        """Remove this worker's keys now, which also tells its peers that it is gone."""
        for group in self.groups.copy():
            self.forget_group(group)
        with contextlib.suppress(EtcdError):
            self._etcd.revoke(self._lease)
