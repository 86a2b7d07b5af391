"""The engine on a node, and where its peers reach it."""

import re
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import NixlopsError
from . import values
from .variables import Group, variable


def _port_range(name: str, written: Any) -> list[int] | None:
    if not written:
        return None
    ends = values.structure(name, written)
    ends = ends if isinstance(ends, list) else re.split(r"[-:]", str(ends))
    ports = [values.count(name, end, 1, 65535) for end in ends]
    if len(ports) != 2 or ports[0] >= ports[1]:
        raise NixlopsError(f"{name} is {written!r}; use a range such as 30000-30100")
    return ports


@dataclass(frozen=True)
class Engine(Group):
    name: str = variable(values.choice, ("auto", "nixlbench", "probe"), name="engine")
    runtime: str = variable(values.choice, ("auto", "etcd", "asio"))
    nixlbench_path: str | None = variable(values.optional)
    install_dir: str | None = variable(values.optional)
    probe_python: str | None = variable(values.optional)
    probe_version: str = variable(values.required)
    probe_pip_args: list[str] = variable(values.arguments)


@dataclass(frozen=True)
class Network(Group):
    address: str | None = variable(values.optional)
    port_range: list[int] | None = variable(_port_range)
