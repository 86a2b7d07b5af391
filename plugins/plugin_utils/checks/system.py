"""Checks of the kernel's and the board's settings, and of the container tools."""

from collections.abc import Iterator, Sequence

from ...module_utils.facts import cdi
from ...module_utils.facts.smi import NEAR_TO_FAR
from ...module_utils.facts.stack import Toolkit
from ..model.checks import Check
from ..model.node import Node
from ..model.text import listed, show_size

_MIN_FREE_BYTES = 10**9
_NO_BUS = "not checked: /sys/bus/pci shows no GPU"
MANAGE = "nixlops_toolkit_manage=true"


def memlock(node: Node) -> Iterator[Check]:
    if not node.has_rdma:
        return
    limit = node.stack["memlock_bytes"]
    if limit is None:
        yield Check("memlock", "pass", "unlimited")
        return
    fix = (
        "run as root with IPC_LOCK, or set LimitMEMLOCK=infinity for the container runtime"
        if node.in_pod or node.stack["in_container"]
        else "set memlock to unlimited in /etc/security/limits.conf"
    )
    yield Check("memlock", "warn", f"RDMA can register only {show_size(limit)}", fix)


def gpudirect(node: Node) -> Iterator[Check]:
    if not (node.has_gpus and node.has_rdma):
        return
    ways = {"DMA-BUF": node.stack["dma_buf"], "peermem": node.stack["peer_memory"]}
    if any(ways.values()):
        yield Check("gpudirect", "pass", " and ".join(filter(ways.__getitem__, ways)))
    elif node.stack["driver"]["open_module"] is None:
        message = "not checked: there is no peermem, and /proc/driver/nvidia is hidden"
        yield Check("gpudirect", "warn", message, "see that the open kernel module is in use")
    else:
        message = "found neither DMA-BUF nor peermem, so VRAM would be staged through host memory"
        fix = "use the open kernel module on Linux 5.12 or later, or load nvidia_peermem"
        yield Check("gpudirect", "warn", message, fix)


def gpu_nic(node: Node) -> Iterator[Check]:
    layout = node.layout
    ports = [port for port in layout.compute_ports if port["state"] == "ACTIVE"]
    if not (node.has_gpus and node.has_rdma and ports):
        return
    best = [layout.distances(layout.nearest_ports(gpu, ports)[0])[gpu] for gpu in layout.gpus]
    if not node.stack["topology"]["links"]:
        message = "not checked: nvidia-smi topo -m is unreadable, so rails follow the PCI bus"
        yield Check("gpu-nic", "warn", message, "run that on the node to see why")
    elif far := [f"GPU{gpu}" for gpu in layout.gpus if best[gpu].crosses_sockets]:
        message = f"every active NIC is on another CPU socket than {listed(far)}"
        yield Check("gpu-nic", "warn", message, "expect less from those, or connect a nearer NIC")
    else:
        links = (NEAR_TO_FAR[level] for level in sorted({distance.level for distance in best}))
        yield Check("gpu-nic", "pass", f"each GPU reaches an active NIC by {' or '.join(links)}")


def acs(node: Node) -> Iterator[Check]:
    if not node.has_gpus:
        return
    found = node.stack["acs"]
    if node.stack["virtual"]:
        yield Check("acs", "pass", "a virtual machine, which needs ACS")
    elif not found["readable"]:
        fix = "look for SrcValid+ in sudo lspci -vvv, or run preflight.yml with --become"
        yield Check("acs", "warn", "not checked: only root may read it", fix)
    elif found["redirecting"]:
        message = f"switch ports send peer traffic through the CPU: {listed(found['redirecting'])}"
        yield Check("acs", "warn", message, "turn ACS off in the BIOS, or with setpci")
    elif node.stack["pci_gpus"]:
        yield Check("acs", "pass", f"none of {found['switch_ports']} switch ports redirects")
    else:
        yield Check("acs", "warn", _NO_BUS, "look for SrcValid+ in sudo lspci -vvv on the host")


def iommu(node: Node) -> Iterator[Check]:
    """Virtual machines and Grace need theirs."""
    stack = node.stack
    if (
        not (stack["pci_gpus"] or node.has_gpus)
        or stack["virtual"]
        or stack["architecture"] != "x86_64"
    ):
        return
    kinds = {gpu["iommu"] for gpu in stack["pci_gpus"]} - {None, "identity"}
    if kinds:
        options = " ".join(stack["iommu_options"]) or "no IOMMU option"
        message = f"the IOMMU translates the GPUs' transfers (the kernel has {options})"
        yield Check("iommu", "warn", message, "boot with iommu=pt")
    elif stack["pci_gpus"]:
        yield Check("iommu", "pass", "off, or in passthrough")
    else:
        yield Check("iommu", "warn", _NO_BUS, "look for iommu=pt in the host's /proc/cmdline")


def disk(node: Node) -> Iterator[Check]:
    free = node.stack["free_bytes"]
    if full := [f"{n / 1e9:.1f} GB in {path}" for path, n in free.items() if n < _MIN_FREE_BYTES]:
        yield Check("disk", "warn", f"only {listed(full)}", "free some space")
    elif free:
        yield Check("disk", "pass", f"over {_MIN_FREE_BYTES / 1e9:g} GB free in {listed(free)}")


def installed_toolkit(found: Toolkit) -> Check | None:
    if found["operator"]:
        return Check("toolkit", "pass", f"managed by the GPU Operator ({found['operator']})")
    if found["version"] == "unknown":
        message = "not checked: nvidia-ctk --version tells no version"
        return Check("toolkit", "warn", message, "run that on the node to see why")
    return Check("toolkit", "pass", f"version {found['version']}") if found["version"] else None


def toolkit(node: Node) -> Iterator[Check]:
    if not node.has_gpus:
        return
    if installed := installed_toolkit(node.stack["toolkit"]):
        yield installed
    elif runtimes := node.stack["runtimes"]:
        message = f"nvidia-container-toolkit is missing, so {listed(runtimes)} cannot use GPUs"
        yield Check("toolkit", "warn", message, f"install it, or set {MANAGE}")


def stale_specs(specs: Sequence[cdi.Spec], uuids: set[str]) -> Iterator[Check]:
    """`uuids` are those of the node's GPUs, if it shows them all."""
    faults = []
    for spec in specs:
        gone = [name for name in spec["uuids"] if uuids and name[:3] == "GPU" and name not in uuids]
        if missing := [*spec["missing"], *gone]:
            faults.append(f"{spec['path']} names what is gone: {listed(missing, 2)}")
    if faults:
        fix = f"run nvidia-ctk cdi generate --output=FILE, or set {MANAGE}"
        yield Check("cdi-spec", "fail", "; ".join(faults), fix, faulty=True)
    elif specs:
        yield Check("cdi-spec", "pass", f"current: {listed(spec['path'] for spec in specs)}")


def cdi_specs(node: Node) -> Iterator[Check]:
    if not node.has_gpus or node.in_pod:
        return
    found = list(stale_specs(node.stack["cdi_specs"], set(node.layout.uuids)))
    unread = node.stack["unreadable_cdi_specs"]
    if unread and all(check.level == "pass" for check in found):
        message = f"not checked: this user may not read {listed(unread, 2)}"
        found = [Check("cdi-spec", "warn", message, "run preflight.yml with --become")]
    yield from found
