"""Everything that preflight reads on a node, in one call that changes nothing."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from .. import cache, network
from ..contract import user_files
from ..contract.layout import Claim
from ..probe import install
from . import claims, engine, gpus, lldp, memory, nameplates, stack
from .machine import Machine


class NodeFacts(TypedDict):
    system: str
    architecture: str
    python: str
    python_version: list[int]
    machine: str  # equal on nodes that share memory
    network: str  # equal on nodes that share a loopback interface
    address: str | None
    memory_bytes: int
    work_dir: str
    work_dir_writable: bool
    gpus: gpus.GpuFacts
    stack: stack.Stack
    lldp: dict[str, list[lldp.Chassis]]  # the switches of each interface and RDMA port
    nameplates: nameplates.Nameplates
    nixlbench: engine.NixlbenchFacts
    probe: install.Interpreter
    cached: dict[str, str]  # the names of the cache's entries, to their paths
    system_info: dict[str, str]
    files: dict[str, int]  # of those asked for, the ones that exist, to their sizes
    claims: list[Claim]  # of the runs that have a worker here


def executable(facts: NodeFacts, engine_name: str) -> str:
    """nixlbench, or the probe's Python."""
    if engine_name == "probe":
        return facts["probe"]["python"] or facts["python"]
    return str(facts["nixlbench"]["path"])


def gather(request: Mapping[str, Any]) -> NodeFacts:
    env = engine.environment(request["install_dir"], request["env"])
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    work_dir = Path(request["work_dir"]).absolute()
    machine = Machine(env)
    found = stack.survey(machine, request["gpus"], request["smi_timeout"], [str(work_dir)])
    return NodeFacts(
        system=platform.system(),
        architecture=platform.machine(),
        python=sys.executable,
        python_version=list(sys.version_info[:3]),
        machine=boot,
        network=f"{boot} {Path('/proc/self/ns/net').readlink()}",
        address=network.reachable_address(request["address"]),
        memory_bytes=memory.available(),
        work_dir=str(work_dir),
        work_dir_writable=work_dir.is_dir() and os.access(work_dir, os.W_OK | os.X_OK),
        gpus=found["gpus"],
        stack=found["stack"],
        lldp=lldp.switches(machine, found["stack"]["ports"]),
        nameplates=nameplates.of(machine, found["stack"]["ports"]),
        nixlbench=engine.inspect_nixlbench(request["nixlbench_path"], env),
        probe=install.find_interpreter(request["probe_python"], env),
        cached=cache.entries(request.get("cache_dir")),
        system_info=found["system_info"],
        files=user_files.sizes(request.get("files") or (), work_dir),
        claims=claims.present(),
    )
