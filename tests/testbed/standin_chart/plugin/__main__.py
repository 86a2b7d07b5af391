"""Like NVIDIA's plugin, it lists the GPUs once, and needs the runtime nvidia for that."""

import re
import signal
import subprocess
from pathlib import Path

from .kubelet import Plugin


class Gpus:
    uuids = re.findall(r"GPU-[^)]+", subprocess.check_output(["nvidia-smi", "-L"], text=True))

    def health(self):
        return dict.fromkeys(self.uuids, True)

    def allocate(self, ids):
        return {"envs": [{"key": "NVIDIA_VISIBLE_DEVICES", "value": ",".join(ids)}]}


plugin = Plugin("nvidia.com/gpu", Gpus(), Path("/var/lib/kubelet/device-plugins"))
signal.signal(signal.SIGTERM, lambda *_: plugin.stopping.set())
plugin.run()
