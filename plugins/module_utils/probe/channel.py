"""The connection over which processes of the probe agree on a test. It carries no payload."""

from __future__ import annotations

import contextlib
import json
import select
import socket
from collections.abc import Callable
from typing import Any

from ..errors import NixlopsError

_MAX_MESSAGE = 16 << 20


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self._lines = connection.makefile("rb")

    @classmethod
    def accept(cls, server: socket.socket, greeting: str, count: int = 1) -> list[Channel]:
        """Wait for the peers that belong to this test; a port scanner does not count."""
        peers: list[Channel] = []
        while len(peers) < count:
            connection, _ = server.accept()
            channel = cls(connection)
            connection.settimeout(5)
            with contextlib.suppress(OSError, ValueError, NixlopsError):
                if channel.receive() == greeting:
                    connection.settimeout(None)
                    peers.append(channel)
                    continue
            channel.close()
        return peers

    @classmethod
    def connect(cls, address: str, port: int, greeting: str) -> Channel:
        channel = cls(socket.create_connection((address, port)))
        channel.send(greeting)
        return channel

    def send(self, message: Any) -> None:
        self._connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, meanwhile: Callable[[], object] | None = None) -> Any:
        """The next message. The two sides take turns, so none can wait in the read buffer."""
        while meanwhile and not select.select([self._connection], [], [], 0)[0]:
            meanwhile()
        line = self._lines.readline(_MAX_MESSAGE)
        if not line.endswith(b"\n"):
            raise NixlopsError("the peer closed the connection")
        return json.loads(line)

    def hang_up(self) -> None:
        """Close it, even while another thread waits for a message."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        self.close()

    def close(self) -> None:
        self._lines.close()
        self._connection.close()
