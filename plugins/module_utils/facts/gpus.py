"""Tell a node with GPUs from one without, and both from one with a broken driver."""

from __future__ import annotations

import re
from typing import Literal, TypedDict

from .. import commands
from . import pci, smi
from .machine import Machine

_FIELDS = ("uuid", "name", "memory.total", "driver_version")
_LOST = re.compile(
    r"Unable to determine the device handle.*|^.*(GPU is lost|requires reset).*", re.MULTILINE
)
_MISMATCH_EXIT, _OFF_THE_BUS_EXIT = 18, 15

Fault = Literal["mismatch", "lost", "hang", "other"]


class Gpu(TypedDict):
    uuid: str
    name: str
    memory_bytes: int | None  # None where memory is unified, as on GB10
    driver: str


class GpuFacts(TypedDict):
    devices: list[Gpu]  # with an error, their number is unknown
    error: str | None
    fault: Fault | None


def _broken(fault: Fault, evidence: str) -> GpuFacts:
    return GpuFacts(devices=[], error=f"nvidia-smi failed: {evidence}", fault=fault)


def _clear_fault(finished: commands.Finished) -> GpuFacts | None:
    """nvidia-smi reports a lost GPU on a line of its own, among the healthy ones."""
    output = f"{finished.stdout}\n{finished.stderr}"
    if finished.timed_out:
        return _broken("hang", finished.summary)
    if finished.code == _MISMATCH_EXIT or "Driver/library version mismatch" in output:
        return _broken("mismatch", finished.summary)
    if lost := _LOST.search(output):
        return _broken("lost", lost[0].strip()[:300])
    return _broken("lost", finished.summary) if finished.code == _OFF_THE_BUS_EXIT else None


def read_query(finished: commands.Finished) -> GpuFacts:
    if fault := _clear_fault(finished):
        return fault
    rows = smi.read_table(finished.stdout, _FIELDS)
    garbled = re.search(r"Unknown Error|ERR!", finished.stdout)
    intact = all(str(row["uuid"]).startswith("GPU-") for row in rows or ())
    if finished.code or garbled or not rows or not intact:
        return _broken("other", finished.summary)
    devices = []
    for row in rows:
        uuid, name, mib, driver = (row[field] or "" for field in _FIELDS)
        memory = int(mib) << 20 if mib.isdecimal() else None
        devices.append(Gpu(uuid=uuid, name=name, memory_bytes=memory, driver=driver))
    return GpuFacts(devices=devices, error=None, fault=None)


class Smi:
    """Asks nothing more after a fault, since each call to a stuck driver leaves a process."""

    def __init__(self, machine: Machine, timeout: int) -> None:
        self._machine = machine
        self._timeout = timeout
        self._path = machine.which("nvidia-smi")
        self.facts = GpuFacts(devices=[], error=None, fault=None)

    def _run(self, *arguments: str) -> commands.Finished:
        return commands.run([str(self._path), *arguments], self._timeout, self._machine.env)

    def find_gpus(self) -> GpuFacts:
        if self._path:
            query = f"--query-gpu={','.join(_FIELDS)}"
            self.facts = read_query(self._run(query, "--format=csv,noheader,nounits"))
        elif on_bus := ", ".join(gpu["address"] for gpu in pci.gpus(self._machine)):
            error = f"the PCI bus has NVIDIA GPUs ({on_bus}), but nvidia-smi is not on PATH"
            self.facts = GpuFacts(devices=[], error=error, fault="other")
        return self.facts

    def ask(self, *arguments: str) -> str:
        """Empty unless there are working GPUs. Old drivers refuse some questions."""
        if not self.facts["devices"]:
            return ""
        finished = self._run(*arguments)
        self.facts = _clear_fault(finished) or self.facts
        return finished.stdout
