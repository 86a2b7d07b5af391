"""Tell a node with GPUs from one without, and both from one with a broken driver."""

from __future__ import annotations

import contextlib
import csv
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from .. import commands

_TIMEOUT = 30
_QUERY = ["--query-gpu=uuid,name,memory.total,driver_version", "--format=csv,noheader,nounits"]
_NVIDIA = "0x10de"
_DISPLAY_CLASSES = ("0x0300", "0x0302")


class Gpu(TypedDict):
    uuid: str
    name: str
    memory_bytes: int | None  # None where memory is unified, as on GB10
    driver: str


class GpuFacts(TypedDict):
    devices: list[Gpu]
    error: str | None


NONE = GpuFacts(devices=[], error=None)


def _pci_gpus(sysfs: Path) -> list[str]:
    """NVIDIA GPUs on the bus, apart from those handed to virtual machines."""
    found = []
    for device in sorted(sysfs.glob("bus/pci/devices/*")):
        with contextlib.suppress(OSError):
            if (
                (device / "vendor").read_text().strip() == _NVIDIA
                and (device / "class").read_text().startswith(_DISPLAY_CLASSES)
                and (device / "driver").resolve().name != "vfio-pci"
            ):
                found.append(device.name)
    return found


def read_query(finished: commands.Finished) -> GpuFacts:
    lines = [line for line in finished.stdout.splitlines() if line.strip()]
    rows = list(csv.reader(lines, skipinitialspace=True))
    # nvidia-smi reports a lost GPU on a line of its own, among the healthy ones.
    intact = all(len(row) == 4 and row[0].startswith("GPU-") for row in rows)
    lost = re.search(r"GPU is lost|requires reset|Unknown Error|ERR!", finished.stdout)
    if finished.code != 0 or not rows or not intact or lost:
        return GpuFacts(devices=[], error=f"nvidia-smi failed: {finished.summary}")
    devices = [
        Gpu(uuid=uuid, name=name, memory_bytes=int(mib) << 20 if mib.isdigit() else None, driver=v)
        for uuid, name, mib, v in rows
    ]
    return GpuFacts(devices=devices, error=None)


def inspect(env: Mapping[str, str], sysfs: Path = Path("/sys")) -> GpuFacts:
    smi = shutil.which("nvidia-smi", path=env.get("PATH"))
    if smi:
        return read_query(commands.run([smi, *_QUERY], _TIMEOUT, env))
    on_bus = _pci_gpus(sysfs)
    error = f"the PCI bus has NVIDIA GPUs ({', '.join(on_bus)}), but nvidia-smi is not on PATH"
    return GpuFacts(devices=[], error=error if on_bus else None)
