"""The node's RDMA ports."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypedDict

from . import pcie
from . import ports as network
from .machine import Machine, children, exists, read

_AMAZON = "0x1d0f"
_MELLANOX = ("0x15b3", "0x02c9")  # on the PCI bus, and as ibv_devinfo has it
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
    card: str | None  # the key of its PCIe link
    numa_node: int | None
    bond: str | None
    # Of a bond that this one device drives: its members' rates, 0 if down. Empty if hidden.
    members: dict[str, float] | None
    virtual_function: bool
    is_mlx5: bool
    is_open: bool  # this process may open it
    has_default_route: bool


def _kind(vendor: str, link_layer: str) -> str:
    """EFA reports no link layer, or a wrong one."""
    return "EFA" if vendor == _AMAZON else _KINDS.get(link_layer, "unknown")


def _is_mlx5(vendor: str, name: str) -> bool:
    return vendor in _MELLANOX and not name.startswith("mlx4")


def _bond(function: Path) -> Path | None:
    masters = (interface / "master" for interface in children(function / "net"))
    return next((master.resolve() for master in masters if exists(master / "bonding")), None)


def _members(device: Path, function: Path, bond: Path | None) -> dict[str, float] | None:
    """mlx5 turns the bonded ports of one card into one device, which reports one port's rate."""
    if bond is None:
        names = (device.name, *(other.name for other in children(function / "infiniband")))
        return {} if any("bond" in name for name in names) else None
    members = [
        entry.resolve()
        for entry in children(bond)
        if entry.name.startswith("lower_")
        and pcie.card((entry / "device").resolve().name) == pcie.card(function.name)
    ]
    devices = sum(bool(children(member / "device/infiniband")) for member in members)
    if len(members) < 2 or devices > 1:
        return None
    if active := read(bond / "bonding/active_slave"):  # the others only stand by
        members = [member for member in members if member.name == active]
    return {
        member.name: (read(member / "operstate") == "up" and network.rate(member)) or 0
        for member in members
    }


def _open_devices(machine: Machine) -> set[str]:
    """sysfs shows every device to every container, whichever it was given."""
    return {
        read(entry / "ibdev")
        for entry in children(machine.root / "sys/class/infiniband_verbs")
        if os.access(machine.root / "dev/infiniband" / entry.name, os.R_OK | os.W_OK)
    }


def _port(device: Path, port: Path, is_open: bool, routed: set[str]) -> Port:
    def named(file: str) -> str:
        return read(port / file).rpartition(": ")[2]  # from "4: ACTIVE"

    rate, link_layer = re.match(r"[\d.]+", read(port / "rate")), read(port / "link_layer")
    vendor, function = read(device / "device/vendor"), pcie.physical(device / "device")
    bond = _bond(function)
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
        card=pcie.card(function.name) if vendor else None,
        numa_node=pcie.numa_node(device / "device"),
        bond=bond.name if bond else device.name if "bond" in device.name else None,
        members=_members(device, function, bond),
        virtual_function=exists(device / "device/physfn"),
        is_mlx5=_is_mlx5(vendor, device.name),
        is_open=is_open,
        has_default_route=any(own.name in routed for own in children(device / "device/net")),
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
                card=None,
                numa_node=None,
                bond=name if "bond" in name else None,
                members={} if "bond" in name else None,
                virtual_function=False,
                is_mlx5=_is_mlx5(device.get("vendor_id", ""), name),
                is_open=True,
                has_default_route=False,
            )
            for port in of_ports
            if "port" in port
        ]
    return ports


def ports(machine: Machine, devinfo: str) -> list[Port]:
    """From sysfs, or where that is hidden, from the output of ibv_devinfo."""
    opened, routed = _open_devices(machine), network.under_default_route(machine.root)
    found = [
        _port(device, port, device.name in opened, routed)
        for device in children(machine.root / "sys/class/infiniband")
        for port in children(device / "ports")
    ]
    return found or read_devinfo(devinfo)
