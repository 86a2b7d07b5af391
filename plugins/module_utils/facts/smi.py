"""Read the outputs of nvidia-smi, across driver releases."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import TypedDict
from xml.etree import ElementTree

from .. import versions

_ABSENT = re.compile(r"\[.*\]|N/A|")
_GPU_LINE = re.compile(r"GPU \d+: (.*) \(UUID: (GPU-[^)]+)\)")
_MIG_LINE = re.compile(r"\s+MIG (\S+)\s+Device\s+\d+:")
_LINK = re.compile(r"X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C")
_AFFINITIES = {"CPU Affinity": "cpus", "NUMA Affinity": "numa", "GPU NUMA ID": "gpu_numa_id"}
# Older drivers have no gpu_recovery_action, and answer Yes to one of these instead.
_NEEDS = {
    "remapped_rows/remapped_row_failure": "a row remap has failed: replace it",
    "remapped_rows/remapped_row_pending": "a row remap is pending: reset it",
    "retired_pages/pending_retirement": "a page retirement is pending: reset it",
    "gpu_reset_status/reset_required": "Reset",
    "gpu_reset_status/drain_and_reset_recommended": "Drain and Reset",
}
NEAR_TO_FAR = ("PIX", "PXB", "PHB", "NODE", "SYS")


class Listed(TypedDict):
    uuid: str
    name: str
    mig: list[str]  # the profile of each MIG device


class Versions(TypedDict):
    driver: str | None
    cuda: str | None  # the newest CUDA that the driver supports, not one that is installed


class Details(TypedDict):
    uuid: str | None
    name: str | None
    serial: str | None
    bus_id: str | None
    minor: str | None
    firmware: str | None
    mig_mode: str | None
    fabric_state: str | None
    fabric_status: str | None
    fabric_health: str | None  # Healthy, Unhealthy or Limited Capacity
    nvlink_cluster: str | None
    clique: str | None  # ClusterUUID.CliqueId, of a GPU whose NVLinks may reach other nodes
    recovery: str | None  # what the driver asks for, such as a reset
    free_bytes: int | None
    is_on_c2c: bool  # as on Grace, where its data bypasses its PCIe link


class Topology(TypedDict):
    nics: list[str]
    links: dict[str, dict[str, str]]  # from each GPU to the other GPUs and the NICs
    affinity: dict[str, dict[str, str | None]]


def _known(cell: str | None) -> str | None:
    cell = (cell or "").strip()
    return None if _ABSENT.fullmatch(cell) else cell


def read_list(text: str) -> list[Listed]:
    """`-L`"""
    gpus: list[Listed] = []
    for line in text.splitlines():
        if gpu := _GPU_LINE.match(line):
            gpus.append(Listed(uuid=gpu[2], name=gpu[1], mig=[]))
        elif gpus and (instance := _MIG_LINE.match(line)):
            gpus[-1]["mig"].append(instance[1])
    return gpus


def read_table(text: str, fields: Sequence[str]) -> list[dict[str, str | None]] | None:
    """`--query-gpu=FIELDS --format=csv,noheader`. None if a line is no such row."""
    try:
        rows = list(csv.reader(filter(str.strip, text.splitlines()), skipinitialspace=True))
    except csv.Error:
        return None
    if any(len(row) != len(fields) for row in rows):
        return None
    return [dict(zip(fields, map(_known, row))) for row in rows]


def read_versions(text: str) -> Versions:
    """`--version`. From driver 610 on, the old lines hold a notice instead of a number."""

    def first(names: str) -> str | None:
        found = re.search(rf"^(?:{names}) version\s*:\s*(\d[\d.]*)", text, re.I | re.M)
        return found[1] if found else None

    return Versions(driver=first("KMD|DRIVER"), cuda=first("CUDA UMD|CUDA"))


def _details(gpu: ElementTree.Element) -> Details:
    def at(path: str) -> str | None:
        return _known(gpu.findtext(path))

    cluster, recovery = at("fabric/clusterUuid"), at("gpu_recovery_action")
    needs = (need for path, need in _NEEDS.items() if at(path) == "Yes")
    health = at("fabric/health/summary")  # older drivers give only its parts
    if not health and at("fabric/health/route_unhealthy") == "True":
        health = "Unhealthy"
    elif not health and at("fabric/health/bandwidth") == "Degraded":
        health = "Limited Capacity"
    is_grace = re.search(r"\bG[HB]\d", at("product_name") or "")
    is_on_c2c = bool(at("c2c_mode") == "Enabled" or is_grace)
    cluster, number = cluster if (cluster or "").strip("0-") else None, at("fabric/cliqueId")
    free = (at("fb_memory_usage/free") or "").removesuffix(" MiB")
    return Details(
        uuid=at("uuid"),
        name=at("product_name"),
        serial=at("serial"),
        bus_id=gpu.get("id", "")[-12:].lower() or None,  # as sysfs spells it
        minor=at("minor_number"),
        firmware=at("vbios_version"),
        mig_mode=at("mig_mode/current_mig"),
        fabric_state=at("fabric/state"),
        fabric_status=at("fabric/status"),
        fabric_health=health,
        nvlink_cluster=cluster,
        # HGX boards report a fabric too, which ends at their own NVSwitches.
        clique=f"{cluster}.{number}".lower() if cluster and number and is_on_c2c else None,
        recovery=next(needs, None if recovery == "None" else recovery),
        free_bytes=int(free) << 20 if free.isdecimal() else None,
        is_on_c2c=is_on_c2c,
    )


def read_report(text: str) -> tuple[Versions, list[Details]]:
    """`-q -x`"""
    try:
        log = ElementTree.fromstring(text)
    except ElementTree.ParseError:
        return Versions(driver=None, cuda=None), []
    driver, cuda = (versions.find(log.findtext(f"{x}_version") or "") for x in ("driver", "cuda"))
    return Versions(driver=driver, cuda=cuda), [_details(gpu) for gpu in log.findall("gpu")]


def _affinities(cells: list[str], columns: list[str]) -> dict[str, str | None]:
    """Blank cells cannot be told from padding. Only the last column is never blank."""
    if "gpu_numa_id" in columns and cells:
        cells = [*cells[:-1], *[""] * (len(columns) - len(cells)), cells[-1]]
    return {**dict.fromkeys(_AFFINITIES.values()), **dict(zip(columns, map(_known, cells)))}


def read_topology(text: str) -> Topology:
    """`topo -m`"""
    lines = re.sub(r"\x1b\[[\d;]*m", "", text).splitlines()
    header = next((line for line in lines if re.match(r"\s+GPU\d", line)), "")
    legend = dict(re.findall(r"^\s*(NIC\d+): (\S+)", text, re.M))
    devices = [
        legend.get(name, name) for name in re.split("|".join(_AFFINITIES), header)[0].split()
    ]
    columns = [name for title, name in _AFFINITIES.items() if title in header]
    nics = [name for name in devices if not re.fullmatch(r"GPU\d+", name)]
    topology = Topology(nics=nics, links={}, affinity={})
    for line in lines:
        if re.match(r"GPU\d+\s", line):
            gpu, *cells = line.split()
            links = zip(devices, cells)
            topology["links"][gpu] = {to: k for to, k in links if to != gpu and _LINK.fullmatch(k)}
            topology["affinity"][gpu] = _affinities(cells[len(devices) :], columns)
    return topology
