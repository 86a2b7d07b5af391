"""The `nixlops_kind_*` variables. `lab/kind/layout.py` reads `nixlops_kind_gpus`."""

import re
from dataclasses import dataclass
from typing import Any

from ...module_utils.containers.registry import is_loopback
from ...module_utils.errors import NixlopsError
from . import images, values
from .variables import Group, variable


def _name(name: str, written: Any) -> str:
    cluster = values.required(name, written)
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,39}", cluster):
        raise NixlopsError(f"{name} is {cluster!r}; use up to 40 of a-z, 0-9, '.' and '-'")
    return cluster


def _registry_port(name: str, written: Any) -> int | None:
    """A registry is started only where the variable names a port of this machine."""
    host = images.registry(name, written).split("/")[0]
    port = re.search(r":(\d+)$", host)
    return int(port[1]) if port and is_loopback(host) else None


@dataclass(frozen=True)
class Kind(Group):
    infix = "kind_"

    name: str = variable(_name)
    state: str = variable(values.choice, ("present", "absent", "purged", "listed"))
    workers: int = variable(values.count, 0, 100)
    config: str | None = variable(values.optional)
    image: str | None = variable(values.if_set(values.image_name))
    registry_image: str = variable(values.image_name)
    retain: bool = variable(values.boolean)
    wait: int = variable(values.seconds)
    registry_port: int | None = variable(_registry_port, name="registry")
    stack: str | None = variable(values.optional, name="gpu_stack")
    trial_image: str | None = variable(
        values.if_set(values.image_name), name="toolkit_verify_image"
    )
