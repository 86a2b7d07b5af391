"""What preflight expects of a node."""

from typing import Any

from ...module_utils.errors import NixlopsError
from ..model.checks import Levels
from ..model.text import suggestion
from . import values

ADJUSTABLE = (
    *("nvidia-smi", "driver-library", "gpu-lost", "gpu-count", "gpu-recovery", "cuda-driver"),
    *("mig", "fabric-manager", "imex"),
    *("rdma", "port-down", "port-unused", "port-rate", "port-bond"),
    *("memlock", "gpudirect", "gpu-nic", "acs", "iommu", "disk"),
    *("fleet-gpus", "fleet-ports", "fleet-driver", "fleet-firmware"),
    *("toolkit", "cdi-spec", "toolkit-runtime", "toolkit-settings", "toolkit-pending"),
    *("toolkit-verify", "storage-class", "gpu-operator", "gpu-health", "fabric"),
)

_WRITTEN: Levels = {"waive": "waived", "warn": "warn", "fail": "fail"}


def read_levels(name: str, written: Any) -> Levels:
    levels = {}
    for check, level in values.mapping(name, written).items():
        known = check.strip().lower().replace("_", "-")
        if known not in ADJUSTABLE:
            hint = suggestion(known, ADJUSTABLE)
            raise NixlopsError(f"{name} names {check!r}, which is no check with a level{hint}")
        levels[known] = _WRITTEN[values.choice(f"{name}: {check}", level, _WRITTEN)]
    return levels
