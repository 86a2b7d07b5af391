"""The node's RDMA ports."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TypedDict

from .machine import Machine, children, exists, read

_AMAZON = "0x1d0f"
_KINDS = {"InfiniBand": "InfiniBand", "Ethernet": "RoCE"}


class Port(TypedDict):
    name: str  # as UCX_NET_DEVICES takes it, such as mlx5_0:1
    device: str
    kind: str  # InfiniBand, RoCE, EFA or unknown
    link_layer: str
    state: str  # ACTIVE, DOWN, INIT or ARMED
    physical_state: str | None
    rate_gbit_s: float | None  # a port that is down reports one too
    board: str | None
    firmware: str | None
    address: str | None  # on the PCI bus
    bond: str | None
    virtual_function: bool


def _kind(vendor: str, link_layer: str) -> str:
    """EFA reports no link layer, or a wrong one."""
    return "EFA" if vendor == _AMAZON else _KINDS.get(link_layer, "unknown")


def _bond(device: Path) -> str | None:
    masters = (interface / "master" for interface in children(device / "device/net"))
    bonds = (master.resolve().name for master in masters if exists(master / "bonding"))
    return next(bonds, device.name if "bond" in device.name else None)


def _port(device: Path, port: Path) -> Port:
    def named(file: str) -> str:
        return read(port / file).rpartition(": ")[2]  # from "4: ACTIVE"

    rate, link_layer = re.match(r"[\d.]+", read(port / "rate")), read(port / "link_layer")
    vendor = read(device / "device/vendor")
    return Port(
        name=f"{device.name}:{port.name}",
        device=device.name,
        kind=_kind(vendor, link_layer),
        link_layer=link_layer,
        state=named("state") or "unknown",
        physical_state=named("phys_state") or None,
        rate_gbit_s=float(rate[0]) if rate else None,
        board=read(device / "board_id") or None,
        firmware=read(device / "fw_ver") or None,
        address=(device / "device").resolve().name if vendor else None,
        bond=_bond(device),
        virtual_function=exists(device / "device/physfn"),
    )


def read_devinfo(text: str) -> list[Port]:
    """`ibv_devinfo`, which gives no rates."""

    def fields(block: str) -> dict[str, str]:
        return dict(re.findall(r"^\s*(\w+):[ \t]+(\S+)", block, re.M))

    ports = []
    for block in re.split(r"^(?=hca_id:)", text, flags=re.M)[1:]:
        device, *of_ports = map(fields, re.split(r"^(?=\s*port:)", block, flags=re.M))
        name = device.get("hca_id", "")
        ports += [
            Port(
                name=f"{name}:{port['port']}",
                device=name,
                kind=_kind(device.get("vendor_id", ""), port.get("link_layer", "")),
                link_layer=port.get("link_layer", ""),
                state=port.get("state", "unknown").removeprefix("PORT_"),
                physical_state=None,
                rate_gbit_s=None,
                board=device.get("board_id"),
                firmware=device.get("fw_ver"),
                address=None,
                bond=name if "bond" in name else None,
                virtual_function=False,
            )
            for port in of_ports
            if "port" in port
        ]
    return ports


def ports(machine: Machine, devinfo: str) -> list[Port]:
    """From sysfs, or where that is hidden, from the output of ibv_devinfo."""
    devices = children(machine.root / "sys/class/infiniband")
    found = [_port(device, port) for device in devices for port in children(device / "ports")]
    return found or read_devinfo(devinfo)
