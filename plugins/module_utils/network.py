"""Addresses and free ports."""

from __future__ import annotations

import contextlib
import errno
import ipaddress
import os
import random
import socket
from collections.abc import Collection, Sequence
from pathlib import Path

from .errors import NixlopsError

_TRIES = 8  # the kernel may pick a port that is promised


def host_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def listen(
    address: str, port_range: Sequence[int] | None, promised: Collection[int] = ()
) -> socket.socket:
    """A socket that listens on a free port of the range, or on any, unless it is promised."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    ports = list(range(port_range[0], port_range[1] + 1)) if port_range else [0] * _TRIES
    # Workers that share a machine would otherwise all pick the same port.
    random.shuffle(ports)
    reason = os.strerror(errno.EADDRINUSE)
    for port in (port for port in ports if port not in promised):
        try:
            server = socket.create_server((address, port), family=family)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            continue
        if server.getsockname()[1] not in promised:
            return server
        server.close()
    within = f" in nixlops_port_range {min(ports)}-{max(ports)}" if port_range else ""
    raise NixlopsError(f"cannot listen on {address}{within}: {reason}")


def is_listening(port: int) -> bool:
    """Look a port up without connecting: nixlbench's ASIO runtime accepts only one connection."""
    listening_state = "0A"
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), Path(table).open() as lines:
            for fields in map(str.split, lines):
                if fields[1].endswith(f":{port:04X}") and fields[3] == listening_state:
                    return True
    return False


def resolve(name: str) -> str:
    try:
        return str(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)[0][4][0])
    except (OSError, UnicodeError) as error:
        raise NixlopsError(f"cannot resolve the address {name!r}: {error}") from error


def _default_route_source() -> str:
    # Connecting a UDP socket only looks the route up; nothing is sent.
    for family, anywhere in ((socket.AF_INET, "192.0.2.1"), (socket.AF_INET6, "2001:db8::1")):
        with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as lookup:
            lookup.connect((anywhere, 9))
            return str(lookup.getsockname()[0])
    raise NixlopsError("no default route")


def _ssh_server_address() -> str:
    return os.environ["SSH_CONNECTION"].split()[2]


def own_address() -> str | None:
    """The address by which other nodes most likely reach this one."""
    for find in (_ssh_server_address, _default_route_source, lambda: resolve(socket.gethostname())):
        with contextlib.suppress(LookupError, ValueError, NixlopsError):
            address = ipaddress.ip_address(find())
            if not (address.is_loopback or address.is_link_local):
                return str(address)
    return None


def reachable_address(chosen: str | None) -> str | None:
    return resolve(chosen) if chosen else own_address()
