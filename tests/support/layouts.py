"""Stand-ins for real designs of node, after published descriptions and `topo -m` tables."""

import json
from dataclasses import replace

from ansible_collections.nixlops.bench.plugins.module_utils.facts import stack
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine

from .gpu_node import GpuNode, Nic

RACK = "7a1f0000-0000-4000-8000-000000000001"
CHANNEL = {"dev/nvidia-caps-imex-channels/channel0": ""}
DAEMON = {"proc/9/comm": "nvidia-imex\n"}
IMEX = CHANNEL | DAEMON
_SURVEYS = {}
_ETHERNET = {"link_layer": "Ethernet", "board": "MT_0000000437"}
_MANAGEMENT = {**_ETHERNET, "rate": 100, "has_default_route": True}


def _at(bus, function=0):
    return f"0000:{bus:02x}:00.{function}"


def infiniband():
    """The management NIC shares GPU 0's switch and comes first, and storage has the same model."""
    rails = [Nic(f"mlx5_{n + 1}", _at(0x41 + n), n, n // 4) for n in range(8)]
    storage = Nic("mlx5_9", _at(0x50), numa=1)
    return GpuNode(layout=[Nic("mlx5_0", _at(0x40), 0, **_MANAGEMENT), *rails, storage])


def roce_16():
    """As OCI's H100: a card of two ports for each GPU, a front-end port and its unused twin."""
    roce = {"rate": 200, "link_layer": "Ethernet"}
    rails = [
        Nic(f"mlx5_{n + 1}", _at(0x41 + n // 2, n % 2), n // 2, n // 8, **roce) for n in range(16)
    ]
    twin = Nic("mlx5_17", _at(0x50), numa=1, rate=0, **_ETHERNET)
    return GpuNode(layout=[Nic("mlx5_0", _at(0x40), **_MANAGEMENT), *rails, twin])


def bonded():
    """Each card bonds two ports of 200 Gbit/s, and two GPUs share a switch with two cards."""
    bond = {"rate": 200, "members": (200, 200), "link_layer": "Ethernet"}
    rails = [Nic(f"mlx5_bond_{n + 1}", _at(0x41 + n), n // 2, n // 4, **bond) for n in range(8)]
    management = Nic("mlx5_bond_0", _at(0x40), members=(100, 100), **_MANAGEMENT)
    return GpuNode(layout=[management, *rails], gpus_per_switch=2)


def efa():
    """As p5.48xlarge: four devices for each GPU, in a virtual machine."""
    device = {"rate": 100, "vendor": "0x1d0f", "link_layer": "Unknown", "board": ""}
    rails = [Nic(f"rdmap{64 + n}s0", _at(0x40 + n), n // 4, n // 16, **device) for n in range(32)]
    return GpuNode(layout=rails, files={"proc/cpuinfo": "flags : fpu hypervisor"})


def gb200():
    """Every NIC is SYS to every GPU, and the GPUs' PCIe links carry no data."""
    names = ("ibp3s0", "ibP2p3s0", "ibP16p3s0", "ibP18p3s0")
    rails = [Nic(name, _at(0x41 + n), numa=n // 2) for n, name in enumerate(names)]
    bluefield = {**_ETHERNET, "rate": 200}
    dpus = [
        Nic("roceP6p3s0", _at(0x40), has_default_route=True, **bluefield),
        Nic("roceP22p3s0", _at(0x50), numa=1, **bluefield),
    ]
    narrow = {_at(0x1A + n): {"width": 1, "gt_s": 16} for n in range(4)}
    return GpuNode(4, model="NVIDIA GB200", layout=rails + dpus, is_grace=True, pcie=narrow)


def nvl72(clique=1, cluster=RACK, files=IMEX):
    """A GB200 tray in its rack."""
    return replace(gb200(), cluster=cluster, clique=clique, files=files)


def l40s():
    """No switches: the management NIC is as near as the compute NICs, which two GPUs share."""
    rails = [Nic(f"mlx5_{n + 1}", _at(0x41 + n), numa=n // 2, rate=200) for n in range(4)]
    management = Nic("mlx5_0", _at(0x40), **_MANAGEMENT)
    no_nvlink = dict.fromkeys(range(8), 0)
    return GpuNode(model="NVIDIA L40S", layout=[management, *rails], nvlinks=no_nvlink)


def changed(standin, name, **traits):
    """Without traits, the NIC is gone."""
    others = [nic for nic in standin.layout if nic.name != name or traits]
    return replace(standin, layout=[replace(n, **traits) if n.name == name else n for n in others])


def survey(standin, folders):
    """What preflight reads of it. `folders` is pytest's tmp_path_factory."""
    if repr(standin) not in _SURVEYS:
        root = folders.mktemp("node")
        files = {"proc/self/status": "CapEff:\t0000000000004000\n", **standin.files}
        machine = Machine({"PATH": str(replace(standin, files=files).install(root))}, root)
        _SURVEYS[repr(standin)] = json.dumps(stack.survey(machine, standin.gpus > 0, 30, ["/"]))
    return json.loads(_SURVEYS[repr(standin)])
