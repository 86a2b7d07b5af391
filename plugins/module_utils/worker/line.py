"""The connection with which a target tries its test's port.

It also says that the target is ready and that the initiator's ranks are up, sooner than etcd would.
The engine can bind the port beside it, since both engines set SO_REUSEADDR.
"""

from __future__ import annotations

import contextlib
import socket
import threading

from ..errors import NixlopsError
from ..etcd.signing import Signer
from ..probe.channel import Channel
from .peers import in_background

_CONNECT_SECONDS = 8
_BREAKS = (OSError, ValueError, NixlopsError)  # etcd also brings `up`, and tells of a lost peer


class Line:
    def __init__(self, group: str, key: str, changed: threading.Condition) -> None:
        self.heard: dict[str, str] = {}  # signals, as etcd would have them
        self._greeting = Signer(key).sealed(group, "ready")
        self._changed = changed
        self._channel: Channel | None = None

    def _hear(self, *signals: str) -> None:
        with self._changed:
            self.heard.update(dict.fromkeys(signals, ""))
            self._changed.notify_all()

    def answer(self, listener: socket.socket) -> None:
        """Until the target calls, or the listener is shut down."""

        def wait() -> None:
            with contextlib.suppress(OSError):
                [self._channel] = Channel.accept(listener, self._greeting)
                self._hear("ready", "reached")

        in_background(wait)

    def call(self, meeting: tuple[str, int]) -> None:
        connection = socket.create_connection(meeting, _CONNECT_SECONDS)
        connection.settimeout(None)  # the initiator may still be in its test before
        channel = self._channel = Channel(connection)

        def wait() -> None:
            with contextlib.suppress(*_BREAKS):
                channel.send(self._greeting)
                if channel.receive() == "up":
                    self._hear("ready", "up")

        in_background(wait)

    def say_up(self) -> None:
        if self._channel:
            with contextlib.suppress(OSError):
                self._channel.send("up")

    def close(self) -> None:
        if self._channel:
            self._channel.hang_up()
