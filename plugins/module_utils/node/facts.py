"""Everything that preflight reads on a node, in one call that changes nothing."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from .. import commands, network
from ..probe import install
from . import engine, gpus, memory

_SYSTEM_COMMANDS = {
    "uname": ["uname", "-a"],
    "nvidia-smi-topo": ["nvidia-smi", "topo", "-m"],
    "ibv_devinfo": ["ibv_devinfo"],
}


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
    nixlbench: engine.NixlbenchFacts
    probe: install.Interpreter
    system_info: dict[str, str]


def executable(facts: NodeFacts, engine_name: str) -> str:
    """nixlbench, or the probe's Python."""
    return str(facts["probe"]["python"] if engine_name == "probe" else facts["nixlbench"]["path"])


def _system_info(env: Mapping[str, str], gpus_answer: bool) -> dict[str, str]:
    info = {}
    for name, command in _SYSTEM_COMMANDS.items():
        if not shutil.which(command[0], path=env.get("PATH")):
            info[name] = f"{command[0]} is not installed\n"
        elif command[0] == "nvidia-smi" and not gpus_answer:
            info[name] = "not run: preflight found no working GPU\n"
        else:
            finished = commands.run(command, 30, env)
            info[name] = finished.stdout + finished.stderr
    return info


def gather(request: Mapping[str, Any]) -> NodeFacts:
    env = engine.environment(request["install_dir"], request["env"])
    gpu_facts = gpus.inspect(env) if request["gpus"] else gpus.NONE
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    work_dir = Path(request["work_dir"]).absolute()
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
        gpus=gpu_facts,
        nixlbench=engine.inspect_nixlbench(request["nixlbench_path"], env),
        probe=install.find_interpreter(request["probe_python"], env),
        system_info=_system_info(env, bool(gpu_facts["devices"])),
    )
