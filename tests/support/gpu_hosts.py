"""The hosts of the toolkit testbed, through testinfra."""

import json
import os
import shlex
import tomllib
from pathlib import Path

import testinfra

TESTBED = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "testbed")
DAEMON_JSON = "/etc/docker/daemon.json"
CONTAINERD_TOML = "/etc/containerd/config.toml"
CRI = "io.containerd.grpc.v1.cri"
VOLUME_MOUNTS = {"accept-nvidia-visible-devices-as-volume-mounts": True}
_RESET = """
docker ps --all --quiet | xargs --no-run-if-empty docker rm --force
dpkg --purge nvidia-container-toolkit nvidia-container-toolkit-base libnvidia-container-tools \\
    libnvidia-container1
rpm --query --all --queryformat='%{NAME} ' '*nvidia*' | xargs --no-run-if-empty rpm --erase
rm -rf /etc/nvidia-container-runtime /etc/cdi /usr/local/nvidia /run/nixlops-toolkit /etc/docker \\
    /etc/containerd /etc/apt /etc/yum.repos.d /etc/zypp/repos.d /etc/os-release
tar --extract --file=/root/stock.tar --directory=/
systemctl reset-failed
systemctl restart containerd docker
"""
_STOCK = "etc/docker etc/containerd etc/apt etc/os-release etc/default/docker"


def inventory(*names):
    whole = json.loads((TESTBED / "hosts.yml").read_text())
    return {"nixl_nodes": {**whole["nixl_nodes"], "hosts": {name: {} for name in names}}}


class GpuHost:
    def __init__(self, name):
        self.name = name
        self.infra = testinfra.get_host(f"ssh://{name}", ssh_config=str(TESTBED / "ssh_config"))

    def sh(self, script):
        return self.infra.check_output("sudo sh -ec %s", script)

    def write(self, path, text):
        folder = Path(path).parent
        self.sh(f"mkdir -p {folder}; printf %s {shlex.quote(text)} > {path}")

    def read(self, path):
        with self.infra.sudo():
            return self.infra.file(path).content

    def remember_stock(self):
        self.sh(f"[ -e /root/stock.tar ] || tar --create --file=/root/stock.tar -C / {_STOCK}")

    def reset(self):
        self.sh(_RESET)

    @property
    def state(self):
        """Shows any change to settings, packages, images or daemons."""
        files = "find /etc /var/lib/dpkg/status -type f -printf '%p %s %T@\\n'"
        return self.sh(f"{files}; docker images --quiet"), self.daemons

    @property
    def daemons(self):
        return self.sh("systemctl show --property=InvocationID docker containerd").split()

    @property
    def docker_info(self):
        return json.loads(self.sh("docker info --format='{{json .}}'"))

    @property
    def cri(self):
        return tomllib.loads(self.sh("containerd config dump"))["plugins"][CRI]

    @property
    def cri_is_loaded(self):
        return self.sh("ctr plugins list id==cri").split()[-1] == "ok"
