"""A check's outcome, and the levels that users give it. docs/preflight.md lists the ids."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ...module_utils.errors import NixlopsError
from ..plan import values

Level = Literal["pass", "warn", "fail", "waived"]
Levels = Mapping[str, Level]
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


@dataclass(frozen=True, slots=True)
class Check:
    id: str
    level: Level
    message: str
    fix: str = ""
    node: str | None = None
    faulty: bool = False  # a fault of that node, not of the set-up

    @property
    def text(self) -> str:
        return f"{self.message}. Fix: {self.fix}" if self.fix else self.message


def read_levels(name: str, written: Any) -> Levels:
    levels = {}
    for check, level in values.mapping(name, written).items():
        known = check.strip().lower().replace("_", "-")
        if known not in ADJUSTABLE:
            hint = values.suggestion(known, ADJUSTABLE)
            raise NixlopsError(f"{name} names {check!r}, which is no check with a level{hint}")
        levels[known] = _WRITTEN[values.choice(f"{name}: {check}", level, _WRITTEN)]
    return levels


def with_levels(checks: Iterable[Check], levels: Levels) -> list[Check]:
    """A level applies to what a check finds; a pass stays a pass."""
    return [
        check if check.level == "pass" else replace(check, level=levels.get(check.id, check.level))
        for check in checks
    ]


def without_failures(checks: Iterable[Check]) -> list[Check]:
    """Each failure becomes a warning."""
    return [replace(check, level="warn") if check.level == "fail" else check for check in checks]


def listed(names: Iterable[str], limit: int = 8) -> str:
    """For evidence, which must fit a line."""
    unique = list(dict.fromkeys(names))
    rest = f" and {len(unique) - limit} more" if len(unique) > limit else ""
    return ", ".join(unique[:limit]) + rest
