"""Run a command in a pod, over a WebSocket. The server sets no limit on how long that may take."""

import contextlib
import socket
import threading
from collections import defaultdict
from typing import Any

from .login import Credentials
from .patience import NO_ANSWER, ApiError, error_of

SECONDS = 45
_STDIN, _STDOUT, _STDERR, _STATUS = range(4)
_PROTOCOL = "v4.channel.k8s.io"


class Interrupted(ApiError):
    """The command has begun, so it cannot simply be run again."""


def _connect(connection: Any, credentials: Credentials, url: str) -> None:
    """The SDK's own client would wait for ever."""
    import websocket
    from kubernetes.stream.ws_client import websocket_proxycare

    settings = credentials.configuration
    options: dict[str, Any] = {"header": dict(credentials.headers), "subprotocols": [_PROTOCOL]}
    if settings.proxy:
        options = websocket_proxycare(options, settings, url, None)
    try:
        if url.startswith("wss:"):
            connection.sock_opt.sslopt.update(
                context=credentials.tls, server_hostname=settings.tls_server_name
            )
        connection.connect(url, timeout=SECONDS, suppress_origin=True, **options)
    except websocket.WebSocketBadStatusException as error:
        body = getattr(error, "resp_body", None) or b""
        refusal = error_of(error.status_code, error.resp_headers or {}, body)
        refusal.args = (f"cannot enter the pod: {refusal}",)
        raise refusal from error
    except (websocket.WebSocketException, OSError, ValueError) as error:
        raise ApiError(NO_ANSWER, f"cannot enter the pod: {error}") from error


def _converse(connection: Any, line: str) -> dict[int, bytearray]:
    import websocket

    channels: dict[int, bytearray] = defaultdict(bytearray)
    with contextlib.suppress(websocket.WebSocketException, OSError):  # the status tells
        connection.send_binary(bytes([_STDIN]) + line.encode() + b"\n")
    with contextlib.suppress(websocket.WebSocketException, OSError):
        while (frame := connection.recv_data())[0] != websocket.ABNF.OPCODE_CLOSE:
            if data := frame[1]:
                channels[data[0]] += data[1:]
    return channels


def _cut(connection: Any) -> None:
    with contextlib.suppress(OSError, AttributeError):  # it has no socket yet, or no longer
        socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)


def run(credentials: Credentials, url: str, line: str) -> str:
    """Give the command one line, and return its output."""
    import websocket

    connection: Any = websocket.WebSocket(sslopt={}, skip_utf8_validation=True)
    # A time-out of the socket begins anew with each ping.
    deadline = threading.Timer(SECONDS, _cut, [connection])
    deadline.daemon = True
    deadline.start()
    try:
        _connect(connection, credentials, url)
        channels = _converse(connection, line)
    finally:
        deadline.cancel()
        connection.shutdown()
    output, errors, status = (
        channels[number].decode(errors="replace") for number in (_STDOUT, _STDERR, _STATUS)
    )
    if '"Success"' not in status:
        cause = errors[-300:] or status or f"it was cut off, or took more than {SECONDS} s"
        raise Interrupted(NO_ANSWER, f"cannot use the pod: {cause}")
    return output
