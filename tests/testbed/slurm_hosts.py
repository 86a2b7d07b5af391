"""Debian's Slurm on the SSH hosts: slurmd on a, b and c, and slurmctld on the login node d."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import yaml
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.binary import unpack_debs
from support.runs import wait_until

from . import ssh_hosts, trees
from .ssh_hosts import HOSTS, WORK_DIR, down

NODES, LOGIN = ("a", "b", "c"), "d"
PACKAGES = "slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2 libhwloc15"
PACKAGES += " libnuma1 liblz4-1 libreadline8 libdbus-1-3 libjson-c5 libyaml-0-2"
COMMANDS = ("salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
COMMAND_DIR = "/usr/local/sbin"  # first on root's PATH, and each host has its own


def packages():
    """Unpacked, because installing them would start their daemons on this machine."""
    return trees.cached("slurm", PACKAGES, lambda entry: unpack_debs(PACKAGES.split(), entry))


def write_configuration(folder, tree):
    plugins = next(tree.rglob("auth_munge.so")).parent
    nodes = "".join(f"NodeName={name} NodeAddr={HOSTS[name]} RealMemory=1000\n" for name in NODES)
    (folder / "slurm.conf").write_text(f"""\
ClusterName=testbed
SlurmctldHost={LOGIN}({HOSTS[LOGIN]})
PluginDir={plugins}
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
{nodes}PartitionName=gpu Nodes={",".join(NODES)} Default=YES
PartitionName=closed Nodes={",".join(NODES)} State=INACTIVE
""")
    # The hosts have no cgroups to detect, and no plugin here uses any.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n")
    (folder / "hosts").write_text(
        "127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for name, address in HOSTS.items())
    )
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    libraries = [plugins, *{path.parent for path in tree.rglob("lib*.so.*")}]
    settings = [f"LD_LIBRARY_PATH={':'.join(map(str, libraries))}"]
    settings += [f"SLURM_CONF={folder}/slurm.conf"]
    (folder / "commands").mkdir()
    for name in (*COMMANDS, "munged", "slurmctld", "slurmd"):
        [program] = [*tree.glob(f"usr/*bin/{name}"), *tree.glob(f"usr/sbin/{name}-wlm")]
        wrapper = folder / "commands" / name
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(["env", *settings, str(program)])} "$@"\n')
        wrapper.chmod(0o755)


def on(folder, name, script):
    command = ["ssh", "-F", folder / "ssh_config", HOSTS[name], f"set -e; {script}"]
    return subprocess.run(
        command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ).stdout


def start_daemons(folder, tree, name):
    at, stepd = shlex.quote(str(folder)), shlex.quote(str(next(tree.glob("usr/sbin/slurmstepd*"))))
    daemon = "slurmctld" if name == LOGIN else f"slurmd -d {stepd}"
    on(
        folder,
        name,
        f"""mount --bind {at}/hosts /etc/hosts
        mount --bind {at}/commands {COMMAND_DIR}
        mkdir /run/munge /run/slurm
        munged --force --key-file={at}/munge.key --log-file=/run/munge/log \\
            --seed-file=/run/munge/seed 2>/dev/null
        {daemon} </dev/null >>{at}/slurm-start.log 2>&1""",
    )


def write_inventory(folder):
    """It has no way to the compute nodes. hosts.yml keeps those, for comparison."""
    over_ssh = yaml.safe_load((folder / "hosts.yml").read_text())["nixl_nodes"]["vars"]
    variables = {
        **over_ssh,
        "nixlops_launcher": "slurm",
        "nixlops_slurm_login": "login",
        "nixlops_slurm_partition": "gpu",
        "nixlops_slurm_python": sys.executable,
        "nixlops_slurm_work_dir": WORK_DIR,
    }
    inventory = {"all": {"hosts": {"login": {"ansible_host": HOSTS[LOGIN]}}, "vars": variables}}
    (folder / "slurm.yml").write_text(yaml.safe_dump(inventory))


def up(folder: Path):
    tree = packages()
    ssh_hosts.up(folder)
    try:
        write_configuration(folder, tree)
        for name in (LOGIN, *NODES):
            start_daemons(folder, tree, name)
        idle = "sinfo --noheader --partition=gpu --states=idle --responding --format=%D"
        wait_until(lambda: on(folder, LOGIN, idle).strip() == str(len(NODES)), 60)
    except BaseException:
        print(*(path.read_text() for path in folder.glob("slurm*.log")), file=sys.stderr)
        down(folder)
        raise
    write_inventory(folder)
