"""What the nodes of the scenario `kind_gpu` really have."""

import json
import re

from testbed.gpu_machine import minor

from .containers import docker
from .gpu_node import uuid


def clusters():
    labels = docker("ps", "--all", '--format={{.Label "io.x-k8s.kind.cluster"}}')
    return set(labels.splitlines())


def device_nodes(node):
    return sorted(re.findall(r"^nvidia(\d+)$", docker("exec", node, "ls", "/dev"), re.M), key=int)


def assert_has(node, requests, indexes):
    [container] = json.loads(docker("inspect", node))
    prefix = "/var/run/nvidia-container-devices/"
    mounts = {(m["Source"], m["Destination"]) for m in container["Mounts"]}
    assert {m for m in mounts if prefix in m[1]} == {
        ("/dev/null", f"{prefix}{r}") for r in requests
    }
    if indexes:  # first, since it would bring the removed device nodes back if it were allowed to
        listed = re.findall(r"GPU-[^)]+", docker("exec", node, "nvidia-smi", "-L"))
        assert listed == list(map(uuid, indexes))
        params = docker("exec", node, "cat", "/proc/driver/nvidia/params")
        assert params == "ModifyDeviceFiles: 0\nDeviceFileMode: 438\n"
        assert "version 1.20.0" in docker("exec", node, "nvidia-ctk", "--version")
    assert device_nodes(node) == sorted((str(minor(index)) for index in indexes), key=int)
