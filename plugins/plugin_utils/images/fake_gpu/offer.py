"""The fake devices that a node offers, and what a container gets with them."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from . import places
from .config import ConfigFile

_NVIDIA = "0x10de"
# Many machines have a display chip of these makers, so it counts only for their own resources.
_VENDORS = {"intel.com": "0x8086", "amd.com": "0x1002"}
_SHARE = "::"


def real_gpus(resource: str, root: Path = Path("/")) -> Iterator[str]:
    domain = resource.partition("/")[0]
    vendors = {_NVIDIA, *(code for name, code in _VENDORS.items() if domain.endswith(name))}
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        with contextlib.suppress(OSError):
            is_gpu = (device / "class").read_text().startswith("0x03")
            if is_gpu and (device / "vendor").read_text().strip() in vendors:
                yield device.name
    yield from (gpu.name for gpu in root.glob("proc/driver/nvidia/gpus/*"))


class Offer:
    def __init__(self, file: ConfigFile, node: str) -> None:
        self._file = file
        self._node = node

    def health(self) -> dict[str, bool]:
        self._file.refresh()
        config = self._file.config
        unhealthy = config.unhealthy.get(self._node, set())
        return {
            f"{device}{_SHARE}{share}": device not in unhealthy
            for device in config.catalog.devices
            for share in range(config.shares)
        }

    def allocate(self, ids: Sequence[str]) -> dict[str, Any]:
        """The mount comes from here, so that a workload's pod needs no hostPath."""
        devices = sorted({name.partition(_SHARE)[0] for name in ids})
        folder = places.SOCKET_DIR
        return {
            "envs": [{"key": places.DEVICES_VARIABLE, "value": ",".join(devices)}],
            "mounts": [{"container_path": folder, "host_path": folder, "read_only": True}],
        }
