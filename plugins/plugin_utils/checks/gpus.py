"""Checks of one node's GPUs and driver."""

from collections import Counter
from collections.abc import Iterator

from ...module_utils.facts.gpus import GpuFacts
from ...module_utils.versions import numbers
from ..model.checks import Check
from ..model.node import Node
from ..model.text import listed

# The oldest driver that runs any program of a CUDA major version.
_MINIMUM_DRIVER = {11: "450.80.02", 12: "525.60.13", 13: "580.65.06"}
_LOST_FIX = "look for Xid 79 in dmesg, and power-cycle the node"
_FABRIC_FIX = "see Fabric in nvidia-smi -q and the log of the fabric manager; reset those GPUs"
_NO_REPORT = ("not checked: nvidia-smi -q -x is unreadable", "run that on the node to see why")
_FAULTS = {
    "mismatch": ("driver-library", "reboot, so that the kernel module matches the libraries"),
    "lost": ("gpu-lost", _LOST_FIX),
    "hang": ("nvidia-smi", "look for Xid errors in dmesg, or raise nixlops_smi_timeout"),
    "other": ("nvidia-smi", "repair it, or set nixlops_gpus=none to test host memory only"),
}


def fault(gpus: GpuFacts) -> Iterator[Check]:
    if gpus["fault"]:
        check, fix = _FAULTS[gpus["fault"]]
        yield Check(check, "fail", f"broken GPU driver: {gpus['error']}", fix, faulty=True)


def driver(node: Node) -> Iterator[Check]:
    yield from fault(node.gpus)
    if not node.has_gpus:
        return
    models = Counter(gpu["name"] for gpu in node.gpus["devices"])
    yield Check("nvidia-smi", "pass", ", ".join(f"{n} x {model}" for model, n in models.items()))
    version, module = node.stack["driver"]["version"], node.stack["driver"]["kernel_module"]
    if module and version != module:
        message = f"the libraries are {version}, and the kernel module is {module}"
        yield Check("driver-library", "fail", message, _FAULTS["mismatch"][1], faulty=True)
    else:
        yield Check("driver-library", "pass", f"driver {version}")


def lost(node: Node) -> Iterator[Check]:
    """A GPU whose driver gave up at boot is simply absent from nvidia-smi's list."""
    on_bus, found = node.stack["pci_gpus"], len(node.gpus["devices"])
    driven = [gpu["address"] for gpu in on_bus if gpu["driver"] == "nvidia"]
    if node.gpus["error"]:
        return
    if silent := [gpu["address"] for gpu in on_bus if not gpu["answers"]]:
        message = f"fallen off the PCI bus: {listed(silent)}"
        yield Check("gpu-lost", "fail", message, _LOST_FIX, faulty=True)
    elif len(driven) > found and not (node.in_pod or node.in_part or node.stack["in_container"]):
        known = {gpu["bus_id"] for gpu in node.stack["gpu_details"]}
        absent = listed(address for address in driven if address not in known)
        message = f"nvidia-smi lists {found} of the {len(driven)} GPUs on the PCI bus, not {absent}"
        fix = "look for NVRM errors in dmesg; waive this if a cgroup hides GPUs from this user"
        yield Check("gpu-lost", "fail", message, fix, faulty=True)
    elif found and not on_bus:
        message = "not checked: /sys/bus/pci shows no GPU to compare with"
        yield Check(
            "gpu-lost", "warn", message, "set nixlops_gpus to the number that it should have"
        )
    elif found:
        yield Check("gpu-lost", "pass", "no GPU is lost")


def count(node: Node) -> Iterator[Check]:
    expected, found = node.expected["gpus"], len(node.gpus["devices"])
    if not expected or node.in_pod or node.gpus["error"]:
        return
    if found == expected:
        yield Check("gpu-count", "pass", f"{found} GPU(s), as nixlops_gpus says")
    else:
        message = f"has {found} GPU(s), but nixlops_gpus is {expected}"
        yield Check("gpu-count", "fail", message, "repair it, or correct that number", faulty=True)


def recovery(node: Node) -> Iterator[Check]:
    details = node.stack["gpu_details"]
    if asked := [f"{gpu['bus_id']} ({gpu['recovery']})" for gpu in details if gpu["recovery"]]:
        message = f"the driver asks for recovery of {listed(asked)}"
        yield Check("gpu-recovery", "fail", message, "drain the node, and do that", faulty=True)
    elif details:
        yield Check("gpu-recovery", "pass", "the driver asks for no reset")
    elif node.has_gpus:
        yield Check("gpu-recovery", "warn", *_NO_REPORT)


def cuda(node: Node) -> Iterator[Check]:
    if not node.has_gpus:
        return
    version, ceiling = node.stack["driver"]["version"] or "", node.stack["driver"]["cuda"]
    has = f"driver {version}" + (f" (up to CUDA {ceiling})" if ceiling else "")
    if node.cuda is None:
        message = f"not checked: {has}, but the engine's CUDA is unknown"
        yield Check("cuda-driver", "warn", message, "set nixlops_cuda_version")
        return
    major, needs = numbers(node.cuda.version)[0], f"CUDA {node.cuda.version} of {node.cuda.of}"
    minimum = _MINIMUM_DRIVER.get(major)
    # The ceiling also reflects an image's forward-compatibility libraries.
    within_ceiling = ceiling and numbers(ceiling)[0] >= major
    if within_ceiling or (minimum and numbers(version) >= numbers(minimum)):
        yield Check("cuda-driver", "pass", f"{has} runs {needs}")
    elif minimum or ceiling:
        fix = f"install {f'driver {minimum} or later' if minimum else 'a newer driver'}"
        fix += ", or use a build for an older CUDA"
        yield Check("cuda-driver", "fail", f"{has} is too old for {needs}", fix, faulty=True)
    else:
        message = f"not checked: whether {has} runs {needs}"
        yield Check("cuda-driver", "warn", message, "compare with CUDA's release notes")


def mig(node: Node) -> Iterator[Check]:
    enabled = {gpu["uuid"] for gpu in node.stack["gpu_details"] if gpu["mig_mode"] == "Enabled"}
    if partitioned := len(enabled.union(node.stack["mig"])):
        profiles = listed(name for names in node.stack["mig"].values() for name in names)
        message = f"MIG is on for {partitioned} GPU(s): {profiles or 'no instances'}"
        yield Check("mig", "warn", message, "to measure whole GPUs, run nvidia-smi -mig 0")
    elif node.stack["gpu_details"]:
        yield Check("mig", "pass", "off")
    elif node.has_gpus:
        yield Check("mig", "warn", *_NO_REPORT)


def _with_health(node: Node, health: str) -> str:
    gpus = node.stack["gpu_details"]
    return listed(str(gpu["bus_id"]) for gpu in gpus if gpu["fabric_health"] == health)


def fabric_manager(node: Node) -> Iterator[Check]:
    """Without it nvidia-smi looks fine, and CUDA fails with error 802."""
    name, stack = "fabric-manager", node.stack
    states = {
        (gpu["fabric_state"], gpu["fabric_status"] or "Success")
        for gpu in stack["gpu_details"]
        if gpu["fabric_state"] not in (None, "Not Supported")
    }
    if not (node.has_gpus and (states or stack["nvswitches"] or not stack["gpu_details"])):
        return
    manager, version = stack["fabric_manager"], stack["driver"]["version"]
    fix = f"install and start nvidia-fabricmanager {version}, and read its journal"
    if stuck := sorted(states - {("Completed", "Success")}):
        shown = listed(str(state) if state != "Completed" else status for state, status in stuck)
        yield Check(name, "fail", f"the NVLink fabric is not up: {shown}", fix, faulty=True)
    elif unhealthy := _with_health(node, "Unhealthy"):
        message = f"the NVLink fabric is unhealthy for {unhealthy}"
        yield Check(name, "fail", message, _FABRIC_FIX, faulty=True)
    elif stack["nvswitches"] and manager["running"] is False:
        message = f"{stack['nvswitches']} NVSwitches, and no fabric manager runs"
        yield Check(name, "fail", message, fix, faulty=True)
    elif not stack["gpu_details"]:
        yield Check(name, "warn", *_NO_REPORT)
    elif limited := _with_health(node, "Limited Capacity"):
        yield Check(name, "warn", f"the NVLink fabric is degraded for {limited}", _FABRIC_FIX)
    elif manager["version"] not in (None, "unknown", version):
        message = f"version {manager['version']} will not start again with driver {version}"
        yield Check(name, "warn", message, fix)
    elif states or manager["running"]:
        yield Check(name, "pass", "the NVLink fabric is up" if states else "running")
    else:
        message = "not checked: the node's processes are hidden"
        yield Check(name, "warn", message, "see systemctl status nvidia-fabricmanager on the node")
