"""What preflight expects of a node."""

import re
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import NixlopsError
from ..model.checks import Levels
from ..model.text import suggestion
from . import values
from .variables import Group, variable

ADJUSTABLE = (
    *("nvidia-smi", "driver-library", "gpu-lost", "gpu-count", "gpu-recovery", "cuda-driver"),
    *("mig", "fabric-manager", "nvlink", "clique", "imex"),
    *("rdma", "port-down", "port-unused", "port-rate", "port-bond"),
    *("memlock", "gpudirect", "gpu-nic", "pcie-link", "acs", "iommu", "disk"),
    *("fleet-gpus", "fleet-ports", "fleet-driver", "fleet-firmware"),
    *("toolkit", "cdi-spec", "toolkit-runtime", "toolkit-settings", "toolkit-pending"),
    *("toolkit-verify", "storage-class", "gpu-operator", "gpu-health", "fabric"),
    "compute-domain",
)

_WRITTEN: Levels = {"waive": "waived", "warn": "warn", "fail": "fail"}


def _levels(name: str, written: Any) -> Levels:
    levels = {}
    for check, level in values.mapping(name, written).items():
        known = check.strip().lower().replace("_", "-")
        if known not in ADJUSTABLE:
            hint = suggestion(known, ADJUSTABLE)
            raise NixlopsError(f"{name} names {check!r}, which is no check with a level{hint}")
        levels[known] = _WRITTEN[values.choice(f"{name}: {check}", level, _WRITTEN)]
    return levels


def _gpus(name: str, written: Any) -> int | None:
    words = {"auto": None, "none": 0}
    word = str(written).strip().lower()
    return words[word] if word in words else values.count(f"{name} (auto, none)", written)


def _cuda(name: str, written: Any) -> str | None:
    version = values.optional(name, written)
    if version and not re.fullmatch(r"[0-9]{1,2}(\.[0-9]+){0,2}", version):
        raise NixlopsError(f"{name} is {version!r}; use a version such as 12.8")
    return version


@dataclass(frozen=True)
class Preflight(Group):
    gpus: int | None = variable(_gpus)  # None takes what is there, and 0 does not look
    cuda_version: str | None = variable(_cuda)
    smi_timeout: int = variable(values.count, 1, 120)
    levels: Levels = variable(_levels, name="checks")
