"""A node as the checks see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypedDict

from ...module_utils.facts.gpus import GpuFacts
from ...module_utils.facts.rdma import Port
from ...module_utils.facts.stack import Stack
from .checks import Level
from .layout import Layout
from .ports import is_open, is_usable


class Expected(TypedDict):
    """From the node's variables; stored beside its facts."""

    gpus: int | None  # None takes what is there, and 0 has not looked
    cuda: str | None
    levels: dict[str, Level]
    repairs: list[str]  # the checks whose findings the toolkit phase is about to repair


class CudaNeed(NamedTuple):
    version: str
    of: str


@dataclass(frozen=True)
class Node:
    name: str
    gpus: GpuFacts
    stack: Stack
    expected: Expected
    cuda: CudaNeed | None = None
    in_pod: bool = False  # where nvidia-smi lists only the pod's own GPUs
    in_part: bool = False  # the same for a Slurm job that may hold only some of them

    @property
    def has_gpus(self) -> bool:
        return bool(self.gpus["devices"])

    @property
    def ports(self) -> list[Port]:
        """Virtual functions come and go with workloads, so they count only if they are all."""
        ports = [port for port in self.stack["ports"] if is_open(port) or not self.in_pod]
        return [port for port in ports if not port["virtual_function"]] or ports

    @property
    def active_ports(self) -> list[Port]:
        return [port for port in self.ports if port["state"] == "ACTIVE"]

    @property
    def has_rdma(self) -> bool:
        return any(map(is_usable, self.stack["ports"]))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.gpus, self.stack, self.expected["levels"].get("port-unused") == "waived")
