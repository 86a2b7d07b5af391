"""preflight.yml on 16 SSH hosts with eight stand-in GPUs each, against Ansible's ping."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import yaml
from support.gpu_node import GpuNode
from support.runs import ROOT
from testbed import ssh_hosts

from .overhead import seconds

HOSTS = 16
REPEATS = 5
MAX_RATIO = 3


def install_gpus(folder, testbed):
    """Each host has its own mounts, so the stand-in can lie over its /sys and /dev."""
    path = GpuNode().install(folder / "gpu")
    inventory = yaml.safe_load((testbed / "hosts.yml").read_text())
    variables = inventory["nixl_nodes"]["vars"]
    variables.update(nixlops_gpus=8, nixlops_engine="probe", nixlops_output_dir=str(folder))
    variables["nixlops_env"]["PATH"] = f"{path}:/usr/bin"
    (folder / "hosts.yml").write_text(yaml.safe_dump(inventory))
    steps = ["set -e", f"mount --bind {folder}/gpu/sys /sys", *ssh_hosts.OWN_DEV]
    steps.append(f"cp -r {folder}/gpu/dev/infiniband /dev")
    for address in ssh_hosts.addresses(HOSTS).values():
        seconds(["ssh", "-F", testbed / "ssh_config", address, "\n".join(steps)])


def ratio(folder, *options):
    common = [f"--inventory={folder}/hosts.yml", *options]
    ping = [Path(sys.executable).with_name("ansible"), *common, "-m", "ping", "nixl_nodes"]
    playbook = ROOT / "playbooks/preflight.yml"
    preflight = [Path(sys.executable).with_name("ansible-playbook"), *common, playbook]
    seconds(ping)  # opens the connections that both then share
    timings = [(seconds(ping), seconds(preflight)) for _ in range(REPEATS)]
    checks = json.loads((folder / "latest/checks.json").read_text())
    assert sum(check["message"] == "8 x 400 Gb/s InfiniBand" for check in checks) == HOSTS
    pinged, checked = map(statistics.median, zip(*timings, strict=True))
    print(
        f"{' '.join(options)}: ping {pinged:.2f} s, preflight {checked:.2f} s, "
        f"ratio {checked / pinged:.2f} (at most {MAX_RATIO})"
    )
    return checked / pinged


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, testbed = Path(name), Path(name, "testbed")
        try:
            ssh_hosts.up(testbed, HOSTS)
            install_gpus(folder, testbed)
            ratios = [
                ratio(folder, f"--forks={forks}", f"--extra-vars=ansible_pipelining={is_on}")
                for forks, is_on in ((5, False), (16, False), (16, True))
            ]
        finally:
            ssh_hosts.down(testbed)
    sys.exit(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    main()
