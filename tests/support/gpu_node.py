"""A stand-in for a GPU node: nvidia-smi, /sys, /proc and /dev. By default it has eight rails."""

import struct
from dataclasses import dataclass, field

_SMI = """#!/bin/sh
answers=${0%/*}/../share/nvidia-smi
[ ! -e "$answers/instead" ] || . "$answers/instead"
case "$*" in
    --query-gpu=uuid,name,memory.total,driver_version\\ *) exec /bin/cat "$answers/query" ;;
    -L | --version | "-q -x" | "topo -m") exec /bin/cat "$answers/$*" ;;
esac
echo "Invalid combination of input arguments."
exit 2
"""
# Most of a real report, which has about 35 KB for each GPU, is this list.
_CLOCKS = "<supported_graphics_clock>1980 MHz</supported_graphics_clock>\n" * 560
MISMATCH = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def uuid(index):
    return f"GPU-{index:08x}-1111-2222-3333-444444444444"


def vpd(**fields):
    """A card's Vital Product Data: its name, its read-only fields, and the end."""

    def resource(tag, data):
        return struct.pack("<BH", tag, len(data)) + data

    listed = "".join(f"{key}{chr(len(value))}{value}" for key, value in fields.items())
    return resource(0x82, b"ConnectX-7 SN adapter") + resource(0x90, listed.encode()) + b"\x78"


def _switch_port(acs_control):
    """A downstream port's configuration space, with a capability before each that matters."""
    space = bytearray(4096)
    space[0x34] = 0x40
    struct.pack_into("<BB", space, 0x40, 0x01, 0x68)
    struct.pack_into("<BBH", space, 0x68, 0x10, 0, 0x0062)
    struct.pack_into("<I", space, 0x100, 0x0001 | 0x170 << 20)
    struct.pack_into("<IHH", space, 0x170, 0x000D, 0x5F, acs_control)
    return bytes(space)


def _link_files(width=16, gt_s=32, max_width=16, max_gt_s=32):
    return {
        "current_link_width": f"{width}\n",
        "current_link_speed": f"{gt_s:.1f} GT/s PCIe\n",
        "max_link_width": f"{max_width}\n",
        "max_link_speed": f"{max_gt_s:.1f} GT/s PCIe\n",
    }


@dataclass
class Nic:
    name: str
    address: str
    switch: int | None = None  # the PCIe switch that it shares with GPUs
    numa: int = 0
    rate: int = 400  # 0 for one that is down
    link_layer: str = "InfiniBand"
    board: str = "MT_0000000838"
    vendor: str = "0x15b3"
    members: tuple = ()  # the rates of its bond's ports
    has_default_route: bool = False
    is_open: bool = True


@dataclass
class GpuNode:
    gpus: int = 8
    on_bus: int | None = None  # by default as many as nvidia-smi lists
    nics: int = 8
    model: str = "NVIDIA H100 80GB HBM3"
    driver: str = "580.65.06"
    cuda: str = "13.0"
    vbios: str = "96.00.99.00.01"
    fabric: str = "Completed"
    cluster: str = "00000000-0000-0000-0000-000000000000"
    clique: int = 0
    recovery: str = "None"
    mig: str = "Disabled"
    module: str = "Open Kernel Module"
    nic_firmware: str = "28.43.2026"
    nic_link: str = "PIX"
    rates: dict = field(default_factory=dict)  # by the NIC's number; 0 for one that is down
    acs_control: int = 0
    iommu: str = "identity"
    instead: str = ""  # shell code that nvidia-smi runs first
    files: dict = field(default_factory=dict)
    report: str = ""  # further XML for each GPU, which counts first
    nvlinks: dict = field(default_factory=dict)  # by the GPU's number; 18 for the others
    pcie: dict = field(default_factory=dict)  # by address, the arguments of `_link_files`
    slots: dict = field(default_factory=dict)  # the same for the ports above them
    layout: list | None = None  # of `Nic`, in place of `nics`, `nic_link` and `rates`
    gpus_per_switch: int = 1  # in a layout
    is_grace: bool = False
    unit: int = 0  # tells its GUIDs and serials from another node's

    def __post_init__(self):
        self.ports = self.layout or [
            Nic(f"mlx5_{n}", f"0000:{0x40 + n:02x}:00.0", rate=self.rates.get(n, 400))
            for n in range(self.nics)
        ]

    def _numa(self, gpu):
        return 2 * gpu // self.gpus if self.layout else None

    def _way(self, gpu, number, nic):
        if not self.layout:
            return self.nic_link if number // 2 == gpu // 2 else "SYS"
        if nic.switch == gpu // self.gpus_per_switch:
            return "PXB"
        return "NODE" if nic.numa == self._numa(gpu) and not self.is_grace else "SYS"

    def _report(self):
        gpus = (
            f'<gpu id="00000000:{0x1A + n:02X}:00.0">{self.report}'
            f"<product_name>{self.model}</product_name>"
            f"<serial>1650{self.unit:06d}{n:03d}</serial>"
            f"<uuid>{uuid(n)}</uuid><vbios_version>{self.vbios}</vbios_version>"
            f"<mig_mode><current_mig>{self.mig}</current_mig></mig_mode>"
            f"<gpu_recovery_action>{self.recovery}</gpu_recovery_action>"
            f"<fabric><state>{self.fabric}</state><status>Success</status>"
            f"<cliqueId>{self.clique}</cliqueId><clusterUuid>{self.cluster}</clusterUuid>"
            f"</fabric>{_CLOCKS}</gpu>"
            for n in range(self.gpus)
        )
        return (
            '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
            f"<nvidia_smi_log><driver_version>{self.driver}</driver_version>"
            f"<cuda_version>{self.cuda}</cuda_version>{''.join(gpus)}</nvidia_smi_log>\n"
        )

    def _topology(self):
        gpus = range(self.gpus)
        nics = [nic for nic in self.ports if nic.vendor == "0x15b3"]  # it lists no others
        names = [*(f"GPU{n}" for n in gpus), *(f"NIC{n}" for n in range(len(nics)))]
        lines = [
            "\t\x1b[4m" + "\t".join([*names, "CPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m"])
        ]
        for gpu in gpus:
            counts = (min(self.nvlinks.get(n, 18) for n in (gpu, other)) for other in gpus)
            links = [f"NV{count}" if count else "SYS" for count in counts]
            links[gpu] = " X "
            links += [self._way(gpu, number, nic) for number, nic in enumerate(nics)]
            lines.append("\t".join([f"GPU{gpu}", *links, f"0-55\t{gpu // 4}\t\tN/A"]))
        lines += ["", "NIC Legend:", "", *(f"  NIC{n}: {x.name}" for n, x in enumerate(nics))]
        return "\n".join(lines) + "\n"

    def install_smi(self, root):
        """Returns the folder to put on PATH."""
        numbers = range(self.gpus)
        answers = {
            "query": "".join(f"{uuid(n)}, {self.model}, 81559, {self.driver}\n" for n in numbers),
            "-L": "".join(f"GPU {n}: {self.model} (UUID: {uuid(n)})\n" for n in numbers),
            "--version": f"DRIVER version      : {self.driver}\nCUDA Version : {self.cuda}\n",
            "-q -x": self._report(),
            "topo -m": self._topology(),
            "instead": self.instead,
        }
        write(root / "usr/share/nvidia-smi", answers)
        write(root, {"usr/bin/nvidia-smi": _SMI})
        (root / "usr/bin/nvidia-smi").chmod(0o755)
        return root / "usr/bin"

    def _pci_device(self, sysfs, address, switch, numa, files):
        """Each sits behind a root port and a switch, which is its own unless it has a number."""
        bus = address[5:7]
        bridges = [f"0000:{bus}:01.0", f"0000:{bus}:02.0"]
        if switch is not None:
            bridges = [f"0000:00:{switch:02x}.0", f"0000:{0xE0 + switch:02x}:00.0", bridges[1]]
        device = sysfs.joinpath("devices/pci0000:00", *bridges, address)
        own = {"config": b"\xde\x10\x30\x23", "numa_node": f"{-1 if numa is None else numa}\n"}
        write(device, own | files | _link_files(**self.pcie.get(address, {})))
        slot = _link_files(**self.slots.get(address, {}))
        write(device.parent, {"config": _switch_port(self.acs_control), **slot})
        if switch is None:
            write(device.parents[1], {"config": _switch_port(0x1D)})
        else:
            uplink = _link_files(**self.pcie.get(bridges[1], {}))
            write(device.parents[1], {"config": bytes(4096), **uplink})
            write(device.parents[2], {"config": _switch_port(0x1D), **_link_files()})
        link(sysfs / "bus/pci/devices" / address, device)
        return device

    def _interface(self, sysfs, function, name, rate):
        interface = function / "net" / name
        write(interface, {"speed": f"{rate * 1000 or -1}\n", "operstate": "up" if rate else "down"})
        link(interface / "device", function)
        link(sysfs / "class/net" / name, interface)
        return interface

    def _network(self, root, number, nic, function):
        """Returns the name of the interface that has the address."""
        sysfs, name = root / "sys", f"bond{number}" if nic.members else f"eth{number}"
        if not nic.members:
            self._interface(sysfs, function, name, nic.rate)
            return name
        bond = sysfs / "devices/virtual/net" / name
        write(bond, {"bonding/mode": "802.3ad 4\n", "bonding/active_slave": ""})
        link(sysfs / "class/net" / name, bond)
        for place, rate in enumerate(nic.members):
            sibling = function.with_suffix(f".{place}")
            member = self._interface(sysfs, sibling, f"eth{number}p{place}", rate)
            link(member / "master", bond)
            link(bond / f"lower_{member.name}", member)
        return name

    def _install_nic(self, root, number, nic):
        sysfs, numa = root / "sys", nic.numa if self.layout else None
        function = self._pci_device(sysfs, nic.address, nic.switch, numa, {"vendor": nic.vendor})
        device = sysfs / "class/infiniband" / nic.name
        write(device, {"board_id": f"{nic.board}\n", "fw_ver": f"{self.nic_firmware}\n"})
        port = {
            "state": "4: ACTIVE\n" if nic.rate else "1: DOWN\n",
            "phys_state": "5: LinkUp\n" if nic.rate else "2: Polling\n",
            "rate": f"{nic.rate or 10} Gb/sec (4X NDR)\n",
            "link_layer": f"{nic.link_layer}\n",
        }
        guid = f"a088:c203:{self.unit:04x}:{number:04x}"
        write(device / "ports/1", port | {"gids/0": f"fe80:0000:0000:0000:{guid}\n"})
        write(
            function, {"vpd": vpd(PN="MCX75310AAS-NEAT ", SN=f"MT23{self.unit:04d}X{number:02d}")}
        )
        link(device / "device", function)
        link(function / "infiniband" / nic.name, device)
        write(sysfs, {f"class/infiniband_verbs/uverbs{number}/ibdev": f"{nic.name}\n"})
        if nic.is_open:
            write(root, {f"dev/infiniband/uverbs{number}": ""})
        if nic.link_layer == "Ethernet":
            name = self._network(root, number, nic, function)
            route = f"{name}\t00000000\t0100000A\t0003\t0\t0\t100\t00000000\t0\t0\t0\n"
            if nic.has_default_route:
                write(root, {"proc/net/route": f"Iface\tDestination\tGateway\n{route}"})

    def install(self, root):
        sysfs = root / "sys"
        (sysfs / "bus/pci/drivers/nvidia").mkdir(parents=True)
        shares_switches = any(nic.switch is not None for nic in self.ports)
        for n in range(self.gpus if self.on_bus is None else self.on_bus):
            files = {"vendor": "0x10de\n", "class": "0x030200\n", "iommu_group/type": self.iommu}
            switch = n // self.gpus_per_switch if shares_switches else None
            address = f"0000:{0x1A + n:02x}:00.0"
            device = self._pci_device(sysfs, address, switch, self._numa(n), files)
            link(device / "driver", sysfs / "bus/pci/drivers/nvidia")
        for number, nic in enumerate(self.ports):
            self._install_nic(root, number, nic)
        banner = f"NVRM version: NVIDIA UNIX {self.module} for x86_64  {self.driver}  Release Build"
        write(root, {"proc/driver/nvidia/version": banner, "proc/1/comm": "systemd\n"})
        write(root, {"proc/sys/kernel/osrelease": "6.8.0-51-generic\n", **self.files})
        return self.install_smi(root)
