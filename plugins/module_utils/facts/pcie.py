"""The PCIe links between the CPU and each GPU and NIC."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from .machine import Machine, exists, read

_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_WIDEST = 32  # the kernel reports 255 for an unknown width


class Link(TypedDict):
    """From a card or switch to the port above it. What cannot be read is 0."""

    above: str | None  # the next link towards the CPU
    width: int
    gt_s: float
    max_width: int  # these two: what the ends that can be read are both able to do
    max_gt_s: float
    has_both_ends: bool


def physical(device: Path) -> Path:
    """A virtual function uses the link of its physical one."""
    return (device / "physfn" if exists(device / "physfn") else device).resolve()


def card(address: str) -> str:
    """The functions of a card share its link."""
    return address.rpartition(".")[0]


def numa_node(device: Path) -> int | None:
    text = read(device / "numa_node")
    return int(text) if text.isdecimal() else None


def _number(device: Path, name: str) -> float:
    found = re.match(r"\d+(\.\d+)?", read(device / name))
    number = float(found[0]) if found else 0
    return 0 if "width" in name and number > _WIDEST else number


def _link(ends: list[Path], above: str | None) -> Link:
    widths, speeds = ([_number(end, f"max_link_{x}") for end in ends] for x in ("width", "speed"))
    return Link(
        above=above,
        width=int(_number(ends[0], "current_link_width")) if ends else 0,
        gt_s=_number(ends[0], "current_link_speed") if ends else 0,
        max_width=int(min(filter(None, widths), default=0)),
        max_gt_s=min(filter(None, speeds), default=0),
        has_both_ends=len(ends) == 2 and all(widths + speeds),
    )


def links(machine: Machine, addresses: Iterable[str], is_virtual: bool) -> dict[str, Link]:
    """By the card at each link's lower end. A hypervisor makes up the figures of its bridges."""
    found = {}
    for address in addresses:
        device = physical(machine.root / "sys/bus/pci/devices" / address)
        chain = [part for part in (device, *device.parents) if _ADDRESS.fullmatch(part.name)]
        for place in range(0, len(chain), 2):
            ends = chain[place : 1 if is_virtual else place + 2]
            above = card(chain[place + 2].name) if place + 2 < len(chain) else None
            found[card(chain[place].name)] = _link(ends, above)
    return found
