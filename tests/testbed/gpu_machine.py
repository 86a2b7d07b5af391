"""Makes the testbed's engine that of a machine with stand-in GPUs, prepared for kind."""

import json
import shutil
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.images import fake_gpu
from support.gpu_node import uuid, write

from .mirror import HUB

HERE = Path(__file__).parent
GPUS = 5


def minor(index):
    """Never the index, so that a mix-up of the two shows."""
    return index + 1 if index % 2 == 0 else index - 1


def set_gpus(folder, count):
    table = "".join(f"{uuid(index)} {minor(index)}\n" for index in range(count))
    write(folder / "gpu_machine", {"usr/share/nvidia-smi/gpus": table})


def variables(folder):
    return {
        "nixlops_registry": None,
        "nixlops_kind_gpus": [{"devices": [0, uuid(3)]}, {"devices": 2}],
        "nixlops_toolkit_repository": f"http://{HUB}:8001",
        "nixlops_gpu_stack_chart": str(folder / "chart"),
    }


def install(folder):
    """Returns the machine's nvidia-smi."""
    root = folder / "gpu_machine"
    runtimes = {"nvidia": {"path": "nvidia-container-runtime"}}
    settings = "accept-nvidia-visible-devices-as-volume-mounts = true\n"
    files = {
        "etc/docker/daemon.json": json.dumps({"runtimes": runtimes, "default-runtime": "nvidia"}),
        "etc/nvidia-container-runtime/config.toml": settings,
        "usr/lib/libnvidia-ml.so.580.65.06": "",
    }
    write(root, files)
    set_gpus(folder, GPUS)
    (root / "usr/bin").mkdir()
    for source in ("nvidia-smi", "toolkit_packages/nvidia-container-runtime"):
        (root / "usr/bin" / Path(source).name).write_bytes((HERE / source).read_bytes())
        (root / "usr/bin" / Path(source).name).chmod(0o755)
    shutil.copytree(HERE / "standin_chart", folder / "chart")
    for name in ("kubelet.py", "protocol.py"):
        shutil.copy(Path(fake_gpu.__file__).with_name(name), folder / "chart/plugin")
    return root / "usr/bin/nvidia-smi"
