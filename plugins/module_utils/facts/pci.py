"""GPUs and the switches above them, as the PCI bus shows them. Needs no driver."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from . import pcie
from .machine import Machine, children, exists, read

_NVIDIA = "0x10de"
_DISPLAY_CLASSES = ("0x0300", "0x0302")
_NVSWITCH_CLASS = "0x0680"
_EXPRESS, _ACS = 0x10, 0x0D  # capability ids
_DOWNSTREAM_PORT = 6
_REDIRECTING = 0b1101  # source validation, request redirect, completion redirect


class PciGpu(TypedDict):
    address: str
    driver: str | None
    answers: bool
    iommu: str | None  # the type of its IOMMU group: identity, DMA or DMA-FQ
    numa_node: int | None


class Acs(TypedDict):
    switch_ports: int  # above GPUs and NICs
    redirecting: list[str]
    readable: bool  # only root may read that far


def _link_name(link: Path) -> str | None:
    return link.resolve().name if exists(link) else None


def _config(device: Path, offset: int) -> int:
    """Four bytes only, since some devices take a read of their whole space badly."""
    descriptor = os.open(device / "config", os.O_RDONLY)
    try:
        content = os.pread(descriptor, 4, offset)
    finally:
        os.close(descriptor)
    if len(content) < 4:
        raise PermissionError(device)
    return int.from_bytes(content, "little")


def _nvidia_devices(machine: Machine, classes: tuple[str, ...]) -> list[Path]:
    """Apart from those that belong to virtual machines."""
    return [
        device
        for device in children(machine.root / "sys/bus/pci/devices")
        if read(device / "vendor") == _NVIDIA
        and read(device / "class").startswith(classes)
        and _link_name(device / "driver") != "vfio-pci"
        and not exists(device / "physfn")
    ]


def _answers(device: Path) -> bool:
    """A device that has fallen off the bus reads as all ones."""
    with contextlib.suppress(OSError):
        return _config(device, 0) != 0xFFFFFFFF
    return True


def gpus(machine: Machine) -> list[PciGpu]:
    return [
        PciGpu(
            address=device.name,
            driver=_link_name(device / "driver"),
            answers=_answers(device),
            iommu=read(device / "iommu_group/type") or None,
            numa_node=pcie.numa_node(device),
        )
        for device in _nvidia_devices(machine, _DISPLAY_CLASSES)
    ]


def nvswitches(machine: Machine) -> int:
    return len(_nvidia_devices(machine, (_NVSWITCH_CLASS,)))


def _is_switch_port(bridge: Path) -> bool:
    offset, seen = _config(bridge, 0x34) & 0xFC, set()
    while offset and offset not in seen:
        seen.add(offset)
        header = _config(bridge, offset)
        if header & 0xFF == _EXPRESS:
            return header >> 20 & 0xF == _DOWNSTREAM_PORT
        offset = header >> 8 & 0xFC
    return False


def _redirects(port: Path) -> bool:
    offset, seen = 0x100, set()
    while offset and offset not in seen:
        seen.add(offset)
        header = _config(port, offset)
        if header & 0xFFFF == _ACS:
            return bool(_config(port, offset + 4) >> 16 & _REDIRECTING)
        offset = header >> 20 & 0xFFC
    return False


def acs(machine: Machine, addresses: Iterable[str]) -> Acs:
    paths = ((machine.root / "sys/bus/pci/devices" / address).resolve() for address in addresses)
    # The first bridge of a path is a root port, which is no part of a switch.
    chains = ([above for above in path.parents if exists(above / "config")][:-1] for path in paths)
    bridges = sorted({bridge for chain in chains for bridge in chain})
    try:
        ports = list(filter(_is_switch_port, bridges))
        redirecting = [port.name for port in ports if _redirects(port)]
    except OSError:
        return Acs(switch_ports=0, redirecting=[], readable=False)
    return Acs(switch_ports=len(ports), redirecting=redirecting, readable=True)
