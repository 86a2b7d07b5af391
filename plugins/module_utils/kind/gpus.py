"""Leave each node of a kind cluster its own GPUs alone. A node's restart undoes that."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..containers import engine, worker
from ..containers.reference import Reference
from ..errors import NixlopsError
from ..facts import smi
from . import devices
from .devices import HostGpu
from .nodes import Node

_HOST_FIX = "docs/kind.md has the settings for toolkit.yml that prepare this machine"
_PARAMS = "/proc/driver/nvidia/params"
# While this parameter is 1, NVIDIA's libraries make the removed device nodes again.
_FREEZE_DEVICES = f"""
if mountpoint -q /proc/driver/nvidia; then umount -R /proc/driver/nvidia; fi
sed 's/^ModifyDeviceFiles: 1$/ModifyDeviceFiles: 0/' {_PARAMS} > /root/gpu-params
mount --bind /root/gpu-params {_PARAMS}
"""
_REMOVE_DEVICES = 'for file; do while umount "$file" 2> /dev/null; do :; done; rm "$file"; done'
_INSTALL_PYTHON = """
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qqy --no-install-recommends install python3
"""


def check_host(client: Any, image: str, gpus: Sequence[HostGpu], timeout: int) -> None:
    """kind starts plain containers, so a mount alone must bring the GPUs in."""
    if client.info().get("DefaultRuntime") != "nvidia":
        raise NixlopsError(f"nvidia is not Docker's default runtime; {_HOST_FIX}")
    worker.pull(client, Reference.parse(image), engine.login_for(Reference.parse(image)))
    trial = client.containers.create(
        image,
        entrypoint=["sh", "-c", "nvidia-smi -L"],
        environment={"NVIDIA_VISIBLE_DEVICES": "void"},
        network_mode="none",
        volumes=[f"/dev/null:{devices.REQUESTS}/{devices.ALL}"],
    )
    try:
        trial.start()
        trial.wait(timeout=timeout + 30)
        output = engine.log_of(trial)
    finally:
        trial.remove(v=True, force=True)
    seen = {gpu["uuid"] for gpu in smi.read_list(output)}
    if seen != {gpu["uuid"] for gpu in gpus}:
        raise NixlopsError(
            f"a container that asks for all GPUs by a mount does not get this machine's "
            f"{len(gpus)} ({' '.join(output.split())[:200]}); {_HOST_FIX}"
        )


def _makes_devices(node: Node) -> bool:
    setting = re.search(r"^ModifyDeviceFiles: ([01])$", node.run("cat", _PARAMS), re.M)
    if not setting:
        raise NixlopsError(f"{node.name}: {_PARAMS} has no ModifyDeviceFiles")
    return setting[1] == "1"


def isolate(node: Node, gpus: Sequence[HostGpu], timeout: int, check_mode: bool) -> bool:
    """A privileged container starts with the device nodes of all GPUs."""
    own = [gpu for request in node.requests for gpu in devices.resolve(request, gpus)]
    present = node.run("ls", "/dev").split()
    foreign = [f"nvidia{gpu['minor']}" for gpu in gpus if gpu not in own]
    foreign = [f"/dev/{name}" for name in foreign if name in present]
    if foreign and devices.shares_dev(node.mounts):
        raise NixlopsError(f"{node.name} has the host's /dev, so no device is removed from it")
    freezes = bool(own) and _makes_devices(node)
    if check_mode:
        return freezes or bool(foreign)
    if freezes:
        node.run("sh", "-ec", _FREEZE_DEVICES)
    if foreign:
        node.run("sh", "-ec", _REMOVE_DEVICES, "sh", *foreign)
    seen = {gpu["UUID"] for gpu in node.list_gpus(timeout)} if own else set()
    if seen != {gpu["uuid"] for gpu in own}:
        raise NixlopsError(
            f"{node.name} was given GPU {', '.join(node.requests)}, but lists "
            f"{', '.join(sorted(seen)) or 'none'}; restart that container, and run this again"
        )
    return freezes or bool(foreign)


def provide_python(node: Node, check_mode: bool) -> bool:
    """For the modules of the toolkit role."""
    is_missing = not node.run("sh", "-c", "command -v python3 || true").strip()
    if is_missing and not check_mode:
        try:
            node.run("sh", "-ec", _INSTALL_PYTHON)
        except NixlopsError as error:
            raise NixlopsError(
                f"cannot install python3 in {error}; use a nixlops_kind_image that has it"
            ) from error
    return is_missing
