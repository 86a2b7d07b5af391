"""What a vendor asks of a machine and its ports.

It differs on every node, so it lies apart from the facts that thousands of nodes share in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from . import health, pcie
from .machine import Machine, read
from .rdma import Port

_NAME_TAG, _READ_ONLY_TAG = 0x82, 0x90
_VPD_BYTES = 1024  # the part number and serial come first, and each word is a call to the firmware


class OfPort(TypedDict):
    guid: str | None  # as ibstat shows it
    part: str | None
    serial: str | None
    counters: dict[str, int] | None  # those above 0; None if none can be read


class Nameplates(TypedDict):
    model: str | None
    serial: str | None
    ports: dict[str, OfPort]


def read_vpd(data: bytes) -> dict[str, str]:
    """The read-only fields of a card's Vital Product Data, by keyword."""
    fields = {}
    while len(data) > 3 and data[0] in (_NAME_TAG, _READ_ONLY_TAG):
        end = 3 + int.from_bytes(data[1:3], "little")
        listed, data = data[3:end] if data[0] == _READ_ONLY_TAG else b"", data[end:]
        while len(listed) > 2 and len(listed) >= (end := 3 + listed[2]):
            keyword, value = (part.decode(errors="replace") for part in (listed[:2], listed[3:end]))
            fields[keyword], listed = value.strip(" \0"), listed[end:]
    return fields


def _vpd(function: Path) -> dict[str, str]:
    """Only root may read it."""
    try:
        with (function / "vpd").open("rb", buffering=0) as file:
            return read_vpd(file.read(_VPD_BYTES))
    except OSError:
        return {}


def _of_port(root: Path, port: Port) -> OfPort:
    device = root / "sys/class/infiniband" / port["device"]
    folder = device / "ports" / port["name"].rpartition(":")[2]
    guid = read(folder / "gids/0").replace(":", "")[16:]
    # Some other makers' cards hang when theirs is read.
    vpd = _vpd(pcie.physical(device / "device")) if port["is_mlx5"] else {}
    totals = health.totals(root, folder)
    return OfPort(
        guid=f"0x{guid}" if guid.strip("0") else None,
        part=vpd.get("PN") or None,
        serial=vpd.get("SN") or None,
        counters={name: count for name, count in totals.items() if count} if totals else None,
    )


def of(machine: Machine, ports: Sequence[Port]) -> Nameplates:
    maker, product, serial = (
        machine.read(f"sys/class/dmi/id/{name}")
        for name in ("sys_vendor", "product_name", "product_serial")
    )
    # A node may have hundreds of virtual functions, which are other workloads'.
    own = [port for port in ports if port["is_open"] or not port["virtual_function"]]
    return Nameplates(
        model=f"{maker} {product}".strip() or None,
        serial=serial or None,
        ports={port["name"]: _of_port(machine.root, port) for port in own},
    )
