"""The port on which a test's ranks meet, which its initiator's worker chooses and offers."""

from __future__ import annotations

import contextlib
import socket

from .. import network
from ..contract.schedule import Test
from ..errors import NixlopsError
from .context import Context

WITH_A_PORT = ("asio", "direct")  # runtimes


def signal_name(test: Test, attempt: int, signal: str) -> str:
    return f"{test.label}/{attempt}/{signal}"


def promise_port(context: Context) -> socket.socket:
    """The caller holds `context.changed`."""
    config = context.config
    listener = network.listen(config["address"] or "", config["port_range"], context.ports)
    context.ports.add(listener.getsockname()[1])
    return listener


def offer_ahead(context: Context, test: Test) -> None:
    """During the test before, so that this one does not wait for etcd.

    Not from a range, which running tests may need whole.
    """
    config = context.config
    is_own = test.initiator == config["node"] and test.case["runtime"] in WITH_A_PORT
    if not (is_own and test.target and context.peers) or config["port_range"]:
        return
    with context.changed, contextlib.suppress(NixlopsError):  # the attempt tries again, and tells
        listener = context.offered[test.label] = promise_port(context)
        port = str(listener.getsockname()[1])
        context.peers.send(test.target, signal_name(test, 1, "port"), port)
