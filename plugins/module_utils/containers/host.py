"""What preflight reads on a host that is to build images or run containers. It changes nothing."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path
from typing import Any, TypedDict

from .. import commands
from . import engine

_NVIDIA_HOOKS = ("nvidia-container-runtime-hook", "nvidia-cdi-hook")


class DockerFacts(TypedDict):
    architecture: str
    version: str
    free_bytes: int | None  # None if the engine's folder is not on this machine
    has_command: bool
    has_buildx: bool
    passes_gpus: bool


def passes_gpus(info: dict[str, Any]) -> bool:
    return "nvidia" in info.get("Runtimes", {}) or any(map(shutil.which, _NVIDIA_HOOKS))


def rdma_devices(dev: Path = Path("/dev")) -> list[str]:
    """GDRCopy's device goes with them: UCX uses it for small transfers of GPU memory."""
    devices = [*sorted(dev.glob("infiniband/*")), dev / "gdrdrv"]
    return [str(device) for device in devices if device.is_char_device()]


def inspect(docker_host: str | None) -> DockerFacts:
    with engine.connect(docker_host) as client:
        info = client.info()
    free = None
    with contextlib.suppress(OSError):
        free = shutil.disk_usage(info["DockerRootDir"]).free
    buildx = commands.run(["docker", "buildx", "version"], 30, engine.environment(docker_host))
    return DockerFacts(
        architecture=info["Architecture"],
        version=info["ServerVersion"],
        free_bytes=free,
        has_command=bool(shutil.which("docker")),
        has_buildx=buildx.code == 0,
        passes_gpus=passes_gpus(info),
    )
