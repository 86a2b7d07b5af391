"""What a worker does first in a pod. Elsewhere it finds nothing to do."""

from __future__ import annotations

import os
from collections.abc import MutableMapping
from pathlib import Path

from ..contract.names import TCP_IS_GUESSED
from ..errors import NixlopsError
from ..facts.machine import children, read

# GKE's device plugin mounts the driver there, and leaves it to the image to look.
_DRIVER_FOLDERS = {"PATH": "usr/local/nvidia/bin", "LD_LIBRARY_PATH": "usr/local/nvidia/lib64"}
_INFINIBAND_CLASS, _MELLANOX, _EFA = "0x0207", "0x15b3", "0x1d0f 0xefa"


def _find_driver(env: MutableMapping[str, str], root: Path) -> None:
    for name, place in _DRIVER_FOLDERS.items():
        folder, searched = root / place, env.get(name, "").split(os.pathsep)
        if children(folder) and str(folder) not in searched:
            env[name] = os.pathsep.join(filter(None, [*searched, str(folder)]))


def _rdma_hardware(root: Path) -> list[str]:
    """A pod sees the node's PCI devices even where its RDMA devices are hidden."""

    def is_rdma(device: Path) -> bool:
        model = f"{read(device / 'vendor')} {read(device / 'device')}"
        is_infiniband = read(device / "class").startswith(_INFINIBAND_CLASS)
        return is_infiniband or model.startswith((_MELLANOX, _EFA))

    named = children(root / "sys/class/infiniband")
    return [d.name for d in named or filter(is_rdma, children(root / "sys/bus/pci/devices"))]


def prepare(env: MutableMapping[str, str] = os.environ, root: Path = Path("/")) -> None:
    _find_driver(env, root)
    is_blind = TCP_IS_GUESSED in env and not children(root / "dev/infiniband")
    if is_blind and (hardware := _rdma_hardware(root)):
        raise NixlopsError(
            f"the node has RDMA hardware ({hardware[0]}) that its pod was not given; set "
            "nixlops_pod_profile to infiniband, roce or efa, or to tcp to leave the fabric untested"
        )
