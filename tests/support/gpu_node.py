"""A stand-in for a node with eight GPUs and eight RDMA NICs: nvidia-smi, /sys and /proc."""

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


def _switch_port(acs_control):
    """A downstream port's configuration space, with a capability before each that matters."""
    space = bytearray(4096)
    space[0x34] = 0x40
    struct.pack_into("<BB", space, 0x40, 0x01, 0x68)
    struct.pack_into("<BBH", space, 0x68, 0x10, 0, 0x0062)
    struct.pack_into("<I", space, 0x100, 0x0001 | 0x170 << 20)
    struct.pack_into("<IHH", space, 0x170, 0x000D, 0x5F, acs_control)
    return bytes(space)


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

    def _report(self):
        gpus = (
            f'<gpu id="00000000:{0x1A + n:02X}:00.0"><product_name>{self.model}</product_name>'
            f"<uuid>{uuid(n)}</uuid><vbios_version>{self.vbios}</vbios_version>"
            f"<mig_mode><current_mig>{self.mig}</current_mig></mig_mode>"
            f"<gpu_recovery_action>{self.recovery}</gpu_recovery_action>"
            f"<fabric><state>{self.fabric}</state><status>Success</status>"
            f"<clusterUuid>{self.cluster}</clusterUuid></fabric>{_CLOCKS}</gpu>"
            for n in range(self.gpus)
        )
        return (
            '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
            f"<nvidia_smi_log><driver_version>{self.driver}</driver_version>"
            f"<cuda_version>{self.cuda}</cuda_version>{''.join(gpus)}</nvidia_smi_log>\n"
        )

    def _topology(self):
        gpus, nics = range(self.gpus), range(self.nics)
        names = [*(f"GPU{n}" for n in gpus), *(f"NIC{n}" for n in nics)]
        lines = [
            "\t\x1b[4m" + "\t".join([*names, "CPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m"])
        ]
        for gpu in gpus:
            links = [" X " if other == gpu else "NV18" for other in gpus]
            links += [self.nic_link if nic // 2 == gpu // 2 else "SYS" for nic in nics]
            lines.append("\t".join([f"GPU{gpu}", *links, f"0-55\t{gpu // 4}\t\tN/A"]))
        lines += ["", "NIC Legend:", "", *(f"  NIC{n}: mlx5_{n}" for n in nics)]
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

    def _pci_device(self, sysfs, bus, files):
        """Each sits behind a root port and a switch."""
        bridges = [f"0000:{bus:02x}:{slot:02x}.0" for slot in (1, 2)]
        address = f"0000:{bus:02x}:00.0"
        device = sysfs.joinpath("devices/pci0000:00", *bridges, address)
        write(device, {"config": b"\xde\x10\x30\x23", **files})
        write(device.parent, {"config": _switch_port(self.acs_control)})
        write(device.parent.parent, {"config": _switch_port(0x1D)})
        link(sysfs / "bus/pci/devices" / address, device)
        return device

    def install(self, root):
        sysfs = root / "sys"
        (sysfs / "bus/pci/drivers/nvidia").mkdir(parents=True)
        for n in range(self.gpus if self.on_bus is None else self.on_bus):
            files = {"vendor": "0x10de\n", "class": "0x030200\n", "iommu_group/type": self.iommu}
            device = self._pci_device(sysfs, 0x1A + n, files)
            link(device / "driver", sysfs / "bus/pci/drivers/nvidia")
        for n in range(self.nics):
            nic, rate = sysfs / f"class/infiniband/mlx5_{n}", self.rates.get(n, 400)
            write(nic, {"board_id": "MT_0000000838\n", "fw_ver": f"{self.nic_firmware}\n"})
            port = {
                "state": "4: ACTIVE\n" if rate else "1: DOWN\n",
                "phys_state": "5: LinkUp\n" if rate else "2: Polling\n",
                "rate": f"{rate or 10} Gb/sec (4X NDR)\n",
                "link_layer": "InfiniBand\n",
            }
            write(nic / "ports/1", port)
            link(nic / "device", self._pci_device(sysfs, 0x40 + n, {"vendor": "0x15b3\n"}))
        banner = f"NVRM version: NVIDIA UNIX {self.module} for x86_64  {self.driver}  Release Build"
        write(root, {"proc/driver/nvidia/version": banner, "proc/1/comm": "systemd\n"})
        write(root, {"proc/sys/kernel/osrelease": "6.8.0-51-generic\n", **self.files})
        return self.install_smi(root)
