"""Which runs have a worker on this node.

A claim is the name of an abstract socket: every user and controller sees it, it needs no file,
and it ends with its worker.
"""

from __future__ import annotations

import re
import secrets
import socket
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from ..contract.layout import Claim
from ..errors import NixlopsError

EVERYTHING = "all"
_NAME = re.compile(r" @nixlops/(\w+)/(\w+)/\w+/(\S*)$", re.MULTILINE)
_MAX_NAME = 107


def present() -> list[Claim]:
    sockets = Path("/proc/net/unix").read_text(errors="replace")
    found = dict.fromkeys(_NAME.findall(sockets))
    return [Claim(token=token, scope=scope, run_id=unquote(name)) for token, scope, name in found]


def check(own: Claim, others: Iterable[Claim], finished: Collection[str]) -> None:
    for other in others:
        overlaps = own["scope"] == other["scope"] or EVERYTHING in (own["scope"], other["scope"])
        if overlaps and other["token"] not in (own["token"], *finished):
            raise NixlopsError(
                f"run {other['run_id']} has a worker here, and two runs would spoil each other's "
                "figures; wait for it, or clean it up"
            )


def take(own: Claim, finished: Collection[str]) -> socket.socket:
    """Claimed before the check, so that of two runs at once at least one sees the other."""
    holder = socket.socket(socket.AF_UNIX)
    name = f"\0nixlops/{own['token']}/{own['scope']}/{secrets.token_hex(3)}/{quote(own['run_id'])}"
    holder.bind(name[:_MAX_NAME])
    check(own, present(), finished)
    return holder
