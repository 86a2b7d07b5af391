"""A node's network interfaces, and how many bytes its ports have carried."""

from __future__ import annotations

import re
from pathlib import Path

from .machine import children, exists, read

# These have a device behind them, but report a rate that no wire has.
_PARAVIRTUAL = ("virtio_net", "vif", "hv_netvsc", "vmxnet3", "gve", "ena")
_RDMA_COUNTERS = (
    (("counters/port_xmit_data", "counters/port_rcv_data"), 4),  # in words of four bytes
    (("hw_counters/tx_bytes", "hw_counters/rx_bytes"), 1),  # EFA
)
_CHATTER_BYTES = 1 << 16


def _number(path: Path) -> int:
    text = read(path)
    return int(text) if text.isdecimal() else 0


def rate(interface: Path) -> float | None:
    driver = (interface / "device/driver").resolve().name
    if not exists(interface / "device") or driver in _PARAVIRTUAL:
        return None
    megabits = _number(interface / "speed")
    return megabits / 1000 if 0 < megabits < 2**31 else None


def interfaces(root: Path) -> dict[str, float | None]:
    """Each interface's rate in Gbit/s. Loopback and virtual interfaces have none."""
    return {entry.name: rate(entry) for entry in children(root / "sys/class/net")}


def beneath(interface: Path) -> set[str]:
    lower = (entry for entry in children(interface) if entry.name.startswith("lower_"))
    return {interface.name}.union(*(beneath(entry.resolve()) for entry in lower))


def under_default_route(root: Path) -> set[str]:
    """The default route's interface, and those beneath it if it is a bond, bridge or VLAN."""
    routes = re.findall(
        r"^(\S+)\s+0{8}(?:\s+\w+){4}\s+(\d+)\s+0{8}\s", read(root / "proc/net/route"), re.M
    )
    # Each rail may have a default route of its own, with a higher metric.
    name, _ = min(routes, key=lambda route: int(route[1]), default=(None, None))
    return beneath(root / "sys/class/net" / name) if name else set()


def counters(root: Path = Path("/")) -> dict[str, int]:
    """Bytes in both directions, by interface and by RDMA port, such as eth0 and mlx5_0:1."""
    # /proc shows this process's network, whoever has mounted /sys.
    table = re.findall(
        r"^\s*(\S+):\s*(\d+)(?:\s+\d+){7}\s+(\d+)", read(root / "proc/net/dev"), re.M
    )
    found = {name: int(received) + int(sent) for name, received, sent in table}
    for device in children(root / "sys/class/infiniband"):
        for port in children(device / "ports"):
            found[f"{device.name}:{port.name}"] = max(
                unit * sum(_number(port / file) for file in files) for files, unit in _RDMA_COUNTERS
            )
    return found


def traffic_since(before: dict[str, int], root: Path = Path("/")) -> dict[str, int]:
    moved = {name: count - before.get(name, count) for name, count in counters(root).items()}
    return {name: count for name, count in moved.items() if count > _CHATTER_BYTES}
