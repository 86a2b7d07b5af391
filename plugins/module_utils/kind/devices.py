"""The host's GPUs, and the mounts by which a kind node asks for them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import TypedDict

from ..errors import NixlopsError
from ..facts import smi
from ..facts.gpus import Smi
from ..facts.machine import Machine

REQUESTS = "/var/run/nvidia-container-devices"
ALL = "all"


class HostGpu(TypedDict):
    index: int
    uuid: str
    name: str
    minor: int  # of /dev/nvidia<minor>, which need not be the index


def on_host(machine: Machine, timeout: int) -> list[HostGpu]:
    tool = Smi(machine, timeout)
    tool.find_gpus()
    minors = {gpu["uuid"]: gpu["minor"] for gpu in smi.read_report(tool.ask("-q", "-x"))[1]}
    if tool.facts["error"]:
        raise NixlopsError(tool.facts["error"])
    found = []
    for index, gpu in enumerate(tool.facts["devices"]):
        minor = minors.get(gpu["uuid"]) or ""
        if not minor.isdecimal():
            raise NixlopsError(f"nvidia-smi gives no minor number for GPU {index}")
        found.append(HostGpu(index=index, uuid=gpu["uuid"], name=gpu["name"], minor=int(minor)))
    return found


def mount(request: str) -> dict[str, str]:
    return {"hostPath": "/dev/null", "containerPath": f"{REQUESTS}/{request}"}


def requests(destinations: Iterable[str]) -> list[str]:
    """What these mounts ask for: indexes, UUIDs or `all`."""
    paths = map(posixpath.normpath, destinations)
    asked = (path[len(REQUESTS) + 1 :] for path in paths if path.startswith(f"{REQUESTS}/"))
    return sorted(asked, key=lambda request: (len(request), request))


def shares_dev(destinations: Iterable[str]) -> bool:
    """Then a device node that is removed in the node would be gone from the host."""
    return any(posixpath.normpath(path).strip("/") in ("", "dev") for path in destinations)


def names_of(gpu: HostGpu) -> set[str]:
    return {ALL, str(gpu["index"]), gpu["uuid"]}


def resolve(request: str, gpus: Sequence[HostGpu]) -> list[HostGpu]:
    found = [gpu for gpu in gpus if request in names_of(gpu)]
    if found:
        return found
    if re.fullmatch(r"MIG-.*|\d+:\d+", request):
        raise NixlopsError(f"{request} is a MIG device, and only whole GPUs can be given to a node")
    there = f"indexes 0 to {len(gpus) - 1}; see nvidia-smi -L" if gpus else "no GPU"
    raise NixlopsError(f"there is no GPU {request!r}: this machine has {there}")
