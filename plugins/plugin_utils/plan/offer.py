"""What the engine at hand can do. nixlbench prints no version, so its flags have to tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.contract.workload import CHOICES
from ...module_utils.errors import NixlopsError
from ..model.text import suggestion
from ..settings.flags import AFTER_1_4, DEFAULTS, FLAGS, Release
from ..settings.kv_suite import NOT_NIXLBENCH

_RELEASE_NAMES: dict[Release, str] = {
    (0, 6, 0): "0.6.0",
    (0, 6, 1): "0.6.1",
    (0, 7, 0): "0.7.x",
    (0, 8, 0): "0.8.0 to 0.9.0",
    (0, 10, 0): "0.10.x",
    (1, 0, 0): "v1.0.x",
    (1, 1, 0): "v1.1.x",
    (1, 2, 0): "v1.2.x",
    (1, 3, 0): "v1.3.0 to v1.4.0",
    AFTER_1_4: "newer than v1.4.0",
}
_VALUES_SINCE: dict[str, Release] = {
    "LIBFABRIC": (0, 6, 1),
    "GUSLI": (0, 7, 0),
    "POSIXAIO": (0, 8, 0),
    "UCCL": (0, 8, 0),  # really 0.9.0, which has the same flags
    "AZURE_BLOB": (0, 10, 0),
    "ASIO": (1, 1, 0),
    "INFINIA": (1, 3, 0),
}
PROBE_FLAGS = (
    "backend",
    "check_consistency",
    "device_list",
    "enable_pt",
    "enable_vmm",
    "filepath",
    "initiator_seg_type",
    "large_blk_iter_ftr",
    "max_batch_size",
    "max_block_size",
    "num_iter",
    "op_type",
    "posix_api_type",
    "start_batch_size",
    "start_block_size",
    "storage_enable_direct",
    "target_seg_type",
    "total_buffer_size",
    "warmup_iter",
)


@dataclass(frozen=True)
class Probe:
    name = "the probe"

    def has_backend(self, backend: str) -> bool:
        return backend in ("UCX", "POSIX")

    def check(self, options: Mapping[str, Any]) -> None:
        hint = "use nixlops_engine=nixlbench"
        if not self.has_backend(options["backend"]):
            raise NixlopsError(f"the probe has no backend {options['backend']}; {hint}")
        for name, value in options.items() if "kv" not in options else ():
            if name not in FLAGS:
                raise NixlopsError(f"unknown flag {name}{suggestion(name, FLAGS)}")
            if name not in PROBE_FLAGS and value != DEFAULTS[name]:
                raise NixlopsError(f"the probe has no option {name}; {hint}")


@dataclass(frozen=True)
class Nixlbench:
    flags: frozenset[str]
    release: Release  # the oldest one that has all these flags

    @classmethod
    def from_help(cls, help_texts: Mapping[str, str]) -> "Nixlbench":
        releases = [FLAGS[name].since for name in help_texts if name in FLAGS]
        if "POSIXAIO" in help_texts.get("posix_api_type", ""):
            releases.append(_VALUES_SINCE["POSIXAIO"])
        return cls(frozenset(help_texts), max(releases))

    @property
    def version(self) -> str:
        return _RELEASE_NAMES[self.release]

    @property
    def name(self) -> str:
        return f"nixlbench {self.version}"

    @property
    def storage_needs_etcd(self) -> bool:
        return self.release < (0, 7, 0)

    def has_value(self, value: str) -> bool:
        return self.release >= _VALUES_SINCE.get(value, (0, 0, 0))

    def has_backend(self, backend: str) -> bool:
        return self.release < (0, 8, 0) if backend == "UCX_MO" else self.has_value(backend)

    def check(self, options: Mapping[str, Any]) -> None:
        if "kv" in options:
            raise NixlopsError(NOT_NIXLBENCH)
        if not self.has_backend(options["backend"]):
            raise NixlopsError(f"{self.name} has no backend {options['backend']}")
        for name, value in options.items():
            if name not in self.flags:
                cause = f"{self.name} has no flag" if name in FLAGS else "unknown flag"
                raise NixlopsError(f"{cause} {name}{suggestion(name, self.flags)}")
            if name in CHOICES and not self.has_value(value):
                raise NixlopsError(f"{self.name} has no {name} {value}")
            words = [word for word in ("flagfile", "fromenv") if word in str(value)]
            if words and self.release >= (0, 10, 0):
                raise NixlopsError(f"{self.name} refuses {name}, since it contains {words[0]!r}")
        direct_check = {"check_consistency": True, "storage_enable_direct": True}
        broken = {"backend": "POSIX", "op_type": "WRITE", **direct_check}
        if self.release == (0, 6, 0) and broken.items() <= options.items():
            raise NixlopsError(f"{self.name} cannot check a POSIX WRITE with direct I/O")


Offer = Probe | Nixlbench
