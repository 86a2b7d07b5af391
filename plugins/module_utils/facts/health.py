"""The counters of errors, flaps and congestion on a node's ports."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from .machine import children, read
from .ports import beneath

Counts = dict[str, dict[str, int]]  # by port and counter
_OF_RDMA_PORT = {
    "counters": (
        *("link_downed", "link_error_recovery", "symbol_error", "local_link_integrity_errors"),
        *("excessive_buffer_overrun_errors", "port_rcv_errors", "port_xmit_discards"),
        "port_xmit_wait",
    ),
    "hw_counters": (
        *("rnr_nak_retry_err", "local_ack_timeout_err", "roce_slow_restart", "packet_seq_err"),
        *("out_of_sequence", "np_ecn_marked_roce_packets", "np_cnp_sent", "rp_cnp_handled"),
        *("rx_drops", "retrans_timeout_events", "unresponsive_remote_events"),  # EFA
    ),
}
_OF_INTERFACE = ("carrier_changes", "statistics/rx_crc_errors")


def _interface_files(root: Path, name: str) -> Iterator[Path]:
    """A bond keeps its carrier while a member loses its own."""
    net = root / "sys/class/net"
    return (net / lower / file for lower in beneath(net / name) for file in _OF_INTERFACE)


def _rdma_files(root: Path, port: Path) -> Iterator[Path]:
    yield from (port / folder / name for folder, names in _OF_RDMA_PORT.items() for name in names)
    # On RoCE, only the port's interface counts its flaps.
    if interface := read(port / "gid_attrs/ndevs/0"):
        yield from _interface_files(root, interface)


def totals(root: Path, port: Path) -> dict[str, int]:
    """Of an RDMA port's counters, those that can be read."""
    found: dict[str, int] = {}
    for file in _rdma_files(root, port):
        if (text := read(file)).isdecimal():
            found[file.name] = found.get(file.name, 0) + int(text)
    return found


class Watch:
    """Each reading goes on from the last, so that nothing between two tests is missed."""

    def __init__(self, root: Path = Path("/")) -> None:
        interfaces = (entry.name for entry in children(root / "sys/class/net"))
        self._files = {name: list(_interface_files(root, name)) for name in interfaces}
        for device in children(root / "sys/class/infiniband"):
            for port in children(device / "ports"):
                self._files[f"{device.name}:{port.name}"] = list(_rdma_files(root, port))
        self._last: dict[tuple[str, Path], int] = {}
        self._lock = threading.Lock()
        self.rises()

    def _rise(self, port: str, file: Path) -> int:
        """A counter can be hidden, say "N/A (no PMA)", or have been cleared."""
        text = read(file)
        if not text.isdecimal():
            return 0
        now = int(text)
        before, self._last[port, file] = self._last.get((port, file), now), now
        return now - before if now >= before else now

    def rises(self, ports: Collection[str] = ()) -> Counts:
        """Of these ports, or of all."""
        found: Counts = {}
        with self._lock:
            for port in ports or self._files:
                for file in self._files.get(port, ()):
                    if rise := self._rise(port, file):
                        own = found.setdefault(port, {})
                        own[file.name] = own.get(file.name, 0) + rise
        return found
