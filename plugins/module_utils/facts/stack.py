"""All that GPU transfers depend on: driver, fabric, kernel and container tools."""

from __future__ import annotations

import platform
import re
import resource
from collections.abc import Sequence
from typing import TypedDict

from .. import commands, versions
from . import cdi, imex, pci, pcie, rdma, smi
from . import gpus as node_gpus
from .machine import Machine
from .ports import interfaces

_IPC_LOCK = 1 << 14
_RUNTIMES = {"docker": "dockerd", "containerd": "containerd", "crio": "crio", "podman": "podman"}
_PEER_MEMORY = (
    "sys/module/nvidia_peermem/version",
    "sys/kernel/mm/memory_peers/nv_mem/version",
    "sys/module/efa_nv_peermem",
)
_OPERATOR_MARKS = ("/run/nvidia/toolkit/toolkit.pid", "/usr/local/nvidia/toolkit")
_IMAGE_STORES = ("/var/lib/docker", "/var/lib/containerd", "/var/lib/containers")
_HYPERVISORS = re.compile(r"QEMU|KVM|VMware|Xen|Virtual Machine|OpenStack")


class Driver(TypedDict):
    version: str | None
    cuda: str | None
    kernel_module: str | None
    open_module: bool | None


class Service(TypedDict):
    version: str | None  # None if it is not installed
    running: bool | None  # None if the node's processes cannot be seen


class Toolkit(TypedDict):
    version: str | None
    operator: str | None  # the path that shows that the GPU Operator manages it


class Stack(TypedDict):
    kernel: str
    architecture: str
    virtual: bool
    in_container: bool
    driver: Driver
    image_cuda: str | None
    gpu_details: list[smi.Details]
    mig: dict[str, list[str]]  # from a GPU's UUID to its profiles
    topology: smi.Topology
    pci_gpus: list[pci.PciGpu]
    pcie: dict[str, pcie.Link]
    ports: list[rdma.Port]
    interfaces: dict[str, float | None]  # to the rate in Gbit/s
    memlock_bytes: int | None  # None if unlimited
    dma_buf: bool
    peer_memory: bool
    nvswitches: int
    fabric_manager: Service
    imex: Service
    imex_channels: int  # that this process can open
    clique: str | None  # the one that all its GPUs are in
    acs: pci.Acs
    iommu_options: list[str]
    runtimes: dict[str, str]
    toolkit: Toolkit
    cdi_specs: list[cdi.Spec]
    unreadable_cdi_specs: list[str]
    free_bytes: dict[str, int]


class Survey(TypedDict):
    gpus: node_gpus.GpuFacts
    stack: Stack
    system_info: dict[str, str]


def operator_mark(machine: Machine) -> str | None:
    return next(filter(machine.has, _OPERATOR_MARKS), None)


def toolkit(machine: Machine) -> Toolkit:
    return Toolkit(version=machine.version_of("nvidia-ctk"), operator=operator_mark(machine))


def _memlock(machine: Machine) -> int | None:
    capabilities = re.search(r"^CapEff:\s*(\w+)", machine.read("proc/self/status"), re.M)
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    may_exceed = capabilities and int(capabilities[1], 16) & _IPC_LOCK
    return None if may_exceed or limit == resource.RLIM_INFINITY else limit


def _is_virtual(machine: Machine) -> bool:
    flagged = re.search(r"^flags\s*:.* hypervisor\b", machine.read("proc/cpuinfo"), re.M)
    maker = (machine.read(f"sys/class/dmi/id/{name}") for name in ("sys_vendor", "product_name"))
    return bool(flagged or _HYPERVISORS.search(" ".join(maker)))


def _service(machine: Machine, program: str) -> Service:
    return Service(version=machine.version_of(program), running=machine.runs(program))


def _output(machine: Machine, *command: str) -> str:
    path = machine.which(command[0])
    if not path:
        return f"{command[0]} is not installed\n"
    finished = commands.run([path, *command[1:]], 30, machine.env)
    return finished.stdout + finished.stderr


def _driver(machine: Machine, tool: node_gpus.Smi, reported: smi.Versions) -> Driver:
    banner = machine.read("proc/driver/nvidia/version").partition("\n")[0]
    if not (reported["driver"] and reported["cuda"]):
        reported = smi.read_versions(tool.ask("--version"))
    queried = (gpu["driver"] for gpu in tool.facts["devices"])
    return Driver(
        version=next(queried, reported["driver"]),
        cuda=reported["cuda"],
        kernel_module=versions.find(banner),
        open_module="Open Kernel Module" in banner if banner else None,
    )


def survey(machine: Machine, look_for_gpus: bool, timeout: int, folders: Sequence[str]) -> Survey:
    """`folders` are those whose free space matters."""
    tool = node_gpus.Smi(machine, timeout)
    if look_for_gpus:
        tool.find_gpus()
    reported, details = smi.read_report(tool.ask("-q", "-x"))
    driver, listed = _driver(machine, tool, reported), smi.read_list(tool.ask("-L"))
    system_info = {
        "uname": _output(machine, "uname", "-a"),
        "nvidia-smi-topo": tool.ask("topo", "-m") or "not run: preflight found no working GPU\n",
        "ibv_devinfo": _output(machine, "ibv_devinfo"),
    }
    on_bus = pci.gpus(machine) if look_for_gpus else []
    ports = rdma.ports(machine, system_info["ibv_devinfo"])
    addresses = [*(gpu["address"] for gpu in on_bus), *(port["address"] for port in ports)]
    is_virtual = _is_virtual(machine)
    kernel = machine.read("proc/sys/kernel/osrelease")
    runtimes = {name: machine.version_of(program) for name, program in _RUNTIMES.items()}
    free = {path: machine.free_bytes(path) for path in (*folders, *_IMAGE_STORES)}
    cliques = {gpu["clique"] for gpu in details}
    stack = Stack(
        kernel=kernel,
        architecture=platform.machine(),
        virtual=is_virtual,
        in_container=machine.in_container,
        driver=driver,
        image_cuda=versions.find(machine.env.get("CUDA_VERSION", "")),
        gpu_details=details,
        mig={gpu["uuid"]: gpu["mig"] for gpu in listed if gpu["mig"]},
        topology=smi.read_topology(system_info["nvidia-smi-topo"]),
        pci_gpus=on_bus,
        pcie=pcie.links(machine, filter(None, addresses), is_virtual),
        ports=ports,
        interfaces=interfaces(machine.root),
        memlock_bytes=_memlock(machine),
        # The open module itself needs Turing or later, and a driver that has CUDA 11.7.
        dma_buf=bool(driver["open_module"]) and versions.numbers(kernel) >= (5, 12),
        peer_memory=any(map(machine.has, _PEER_MEMORY)),
        nvswitches=pci.nvswitches(machine),
        fabric_manager=_service(machine, "nv-fabricmanager"),
        imex=_service(machine, "nvidia-imex"),
        imex_channels=len(imex.channels(machine.root / "dev")),
        clique=cliques.pop() if len(cliques) == 1 else None,
        acs=pci.acs(machine, filter(None, addresses if on_bus else [])),
        iommu_options=[word for word in machine.read("proc/cmdline").split() if "iommu" in word],
        runtimes={name: version for name, version in runtimes.items() if version},
        toolkit=toolkit(machine),
        cdi_specs=cdi.specs(machine),
        unreadable_cdi_specs=cdi.unreadable(machine),
        free_bytes={path: size for path, size in free.items() if size is not None},
    )
    return Survey(gpus=tool.facts, stack=stack, system_info=system_info)
