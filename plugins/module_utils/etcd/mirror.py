"""A copy of the signed keys under a prefix, which a watch keeps current."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from collections.abc import Callable

from .client import Etcd, EtcdError
from .signing import Signer

RETRY_SECONDS = 0.5
_QUIET_SECONDS = 30
# Repeats a request until it is answered. None means that etcd is lost.
Insist = Callable[[Callable[[], object]], object]


class Mirror:
    """`changed` guards it, and is notified of every change."""

    def __init__(
        self, etcd: Etcd, prefix: str, changed: threading.Condition, insist: Insist, signer: Signer
    ) -> None:
        self.present: set[str] = set()
        self.values: dict[str, str] = {}  # also of the keys that are gone
        self._etcd = etcd
        self._signer = signer
        self._prefix = prefix
        self._changed = changed
        self._insist = insist
        self._closed = threading.Event()
        self._line: socket.socket | None = None
        threading.Thread(target=self._follow, args=(insist(self._load),), daemon=True).start()

    def _load(self) -> int:
        stored, revision = self._etcd.read(self._prefix)
        keys = dict(filter(None, map(self._signer.opened, stored)))
        with self._changed:
            self.present = set(keys)
            self.values.update(keys)
            self._changed.notify_all()
        return revision

    def _hang_up(self) -> None:
        with self._changed, contextlib.suppress(OSError):
            line, self._line = self._line, None
            if line:
                with line:
                    line.shutdown(socket.SHUT_RDWR)

    def _hold(self, connection: socket.socket) -> None:
        """A copy, since the client may close its own while another thread hangs up."""
        with self._changed:
            self._hang_up()
            self._line = socket.socket(fileno=os.dup(connection.fileno()))
            if self._closed.is_set():
                self._hang_up()

    def _apply(self, key: str, value: str, is_deleted: bool) -> None:
        with self._changed:
            if is_deleted:
                self.present.discard(key)
            else:
                self.present.add(key)
                self.values[key] = value
            self._changed.notify_all()

    def _follow(self, revision: object) -> None:
        while isinstance(revision, int):
            changes = self._etcd.watch(self._prefix, revision, _QUIET_SECONDS, self._hold)
            with contextlib.suppress(EtcdError):
                for stored, content in changes:
                    if signal := self._signer.opened(stored):
                        self._apply(*signal, is_deleted=content is None)
            self._hang_up()
            revision = None if self._closed.wait(RETRY_SECONDS) else self._insist(self._load)

    def close(self) -> None:
        self._closed.set()
        self._hang_up()
