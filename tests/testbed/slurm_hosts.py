"""Debian's Slurm on the SSH hosts, for a user who is not root.

a, b and c have two stand-in GPUs each, as GRES. Cgroups keep a step from the GPUs that it does not
hold, but not on c. The login node d runs slurmctld, and is also a node without GPUs.
"""

import json
import os
import shlex
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import yaml
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.binary import unpack_debs
from support.gpu_node import GpuNode
from support.runs import ROOT, wait_until

from . import cgroups, first_process, ssh_hosts, trees
from .ssh_hosts import HOSTS, WORK_DIR

NODES, LOGIN = ("a", "b", "c"), "d"
PACKAGES = "slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2 libhwloc15"
PACKAGES += " libnuma1 liblz4-1 libreadline8 libdbus-1-3 libjson-c5 libyaml-0-2"
COMMANDS = ("salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
COMMAND_DIR = "/usr/local/bin"  # on every user's PATH, and each host has its own
USER, USER_ID = "tester", 4242
GPUS = 2
# d has a leaf for each of two rails.
TOPOLOGY = """\
SwitchName=leaf1 Nodes=a,c
SwitchName=leaf2 Nodes=b
SwitchName=rail0 Nodes=d
SwitchName=rail1 Nodes=d
SwitchName=spine Switches=leaf[1-2],rail[0-1]
"""
# Slurm 22.05 needs systemd for version 2 of cgroups.
CONSTRAINED = ("a", "b") if (cgroups.CGROUPS / "devices").is_dir() else ()
_CONTROLLERS = ("devices", "freezer")
_SMI = """#!/bin/sh
usable=0
for device in /dev/nvidia[0-9]*; do [ ! -w "$device" ] || usable=$((usable + 1)); done
[ $usable = 0 ] || exec {answers}/$usable/usr/bin/nvidia-smi "$@"
echo "No devices were found"
exit 6
"""


def packages():
    """Unpacked, because installing them would start their daemons on this machine."""
    return trees.cached("slurm", PACKAGES, lambda entry: unpack_debs(PACKAGES.split(), entry))


def write_configuration(folder, tree):
    plugins = next(tree.rglob("auth_munge.so")).parent
    nodes = "".join(
        f"NodeName={name} NodeAddr={address} RealMemory=1000 CPUs=2"
        + (f" Gres=gpu:h100:{GPUS}\n" if name in NODES else "\n")
        for name, address in HOSTS.items()
    )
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
TaskPlugin=task/{"cgroup" if CONSTRAINED else "none"}
SelectType=select/cons_tres
GresTypes=gpu
TopologyPlugin=topology/tree
SlurmdParameters=config_overrides
ReturnToService=2
# So few that a run on all four nodes needs branches.
SrunPortRange=61001-61048
{nodes}PartitionName=gpu Nodes={",".join(NODES)} Default=YES
PartitionName=closed Nodes={",".join(NODES)} State=INACTIVE
PartitionName=mixed Nodes={",".join(HOSTS)} MaxTime=30
""")
    (folder / "gres.conf").write_text(
        f"NodeName={','.join(NODES)} Name=gpu Type=h100 File=/dev/nvidia[0-{GPUS - 1}]\n"
    )
    (folder / "topology.conf").write_text(TOPOLOGY)
    (folder / "cgroup.conf").symlink_to("/run/slurm/cgroup.conf")  # each host has its own
    (folder / "hosts").write_text(
        "127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for name, address in HOSTS.items())
    )
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    libraries = [plugins, *{path.parent for path in tree.rglob("lib*.so.*")}]
    settings = [f"LD_LIBRARY_PATH={':'.join(map(str, libraries))}"]
    settings += [f"SLURM_CONF={folder}/slurm.conf"]
    (folder / "commands").mkdir()
    (folder / "programs").mkdir()
    for name in (*COMMANDS, "munged", "slurmctld", "slurmd", "slurmstepd"):
        program = folder / "programs" / name  # under another name, a daemon ignores all GRES
        program.symlink_to(*tree.glob(f"usr/*bin/{name}"), *tree.glob(f"usr/sbin/{name}-wlm"))
        wrapper = folder / "commands" / name
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(["env", *settings, str(program)])} "$@"\n')
        wrapper.chmod(0o755)


def write_gpu_commands(folder):
    """Like NVIDIA's, this nvidia-smi lists the GPUs whose device files it may open."""
    for count in range(1, GPUS + 1):
        node = GpuNode(gpus=count, nics=0, driver="570.86.15", cuda="12.8")  # for the cached wheel
        node.install_smi(folder / f"smi/{count}")
    smi = shutil.copytree(folder / "commands", folder / "gpu-commands") / "nvidia-smi"
    smi.write_text(_SMI.format(answers=shlex.quote(str(folder / "smi"))))
    smi.chmod(0o755)


def add_user(folder):
    with (folder / "passwd").open("a") as passwd, (folder / "shadow").open("a") as shadow:
        passwd.write(f"{USER}:*:{USER_ID}:{USER_ID}::/run/{USER}:/bin/sh\n")
        shadow.write(f"{USER}:*:19000:0:99999:7:::\n")
    # Root's shared connections would serve the user too.
    roots = (folder / "ssh_config").read_text()
    (folder / "user_ssh_config").write_text(f"User {USER}\n{ssh_hosts.cheap_connections()}{roots}")


def on(folder, name, script):
    command = ["ssh", "-F", folder / "ssh_config", HOSTS[name], f"set -e; {script}"]
    return subprocess.run(
        command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ).stdout


def _opened_up(paths):
    """Commands that let the user reach these, by covering root's private folders above them."""
    covers = {}
    for path in sorted({Path(path).resolve() for path in paths}):
        closed = [above for above in path.parents if not above.stat().st_mode & stat.S_IXOTH]
        if closed:
            covers.setdefault(closed[-1], []).append(path)
    for top, below in covers.items():
        yield "cover=$(mktemp -d -p /run); mount -t tmpfs -o mode=755 none $cover"
        for path in below:
            inside = f"$cover/{shlex.quote(str(path.relative_to(top)))}"
            yield f"mkdir -p {inside}" if path.is_dir() else f"install -D /dev/null {inside}"
            yield f"mount --bind {shlex.quote(str(path))} {inside}"
        yield f"mount --rbind $cover {shlex.quote(str(top))}"


def _gpu_devices():
    """No driver has their major number, and nothing opens them."""
    yield from ssh_hosts.OWN_DEV
    yield from (f"mknod -m 666 /dev/nvidia{gpu} c 60 {gpu}" for gpu in range(GPUS))


def _own_cgroups(folder, name):
    """Slurm takes a group below the testbed's for the root of its hierarchy."""
    groups = list(map(Path, json.loads((folder / "cgroups").read_text())))
    yield "mount -t tmpfs none /sys/fs/cgroup"
    for kind in _CONTROLLERS:
        [group] = (group for group in groups if group.is_relative_to(cgroups.CGROUPS / kind))
        (group / name).mkdir()
        whole, own = f"/run/{kind}", cgroups.CGROUPS / kind
        below = shlex.quote(str(group.relative_to(own) / name))
        yield f"mkdir {whole} {own}; mount -t cgroup -o {kind} none {whole}"
        yield f"mount --bind {whole}/{below} {own}; umount {whole}"


def start_daemons(folder, name):
    at = shlex.quote(str(folder))
    commands = f"{at}/{'gpu-' * (name in NODES)}commands"
    # The checkout's own folder may be private too, as one from mktemp is.
    checkout = (path for path in ROOT.iterdir() if not path.name.startswith("."))
    needed = (folder, trees.CACHE, *checkout, sys.prefix, sys.base_prefix)
    constrains = f"ConstrainDevices={'yes' if name in CONSTRAINED else 'no'}"
    script = [
        *_opened_up(needed),
        *(_gpu_devices() if name in NODES else ()),
        *(_own_cgroups(folder, name) if CONSTRAINED else ()),
        f"mount --bind {at}/hosts /etc/hosts",
        f"mount -t overlay -o lowerdir={commands}:{COMMAND_DIR} none {COMMAND_DIR}",
        f"mkdir /run/munge /run/slurm /run/{USER}; chown {USER} /run/{USER} {WORK_DIR}",
        f"printf 'CgroupPlugin=cgroup/v1\\n{constrains}\\n' > /run/slurm/cgroup.conf",
        f"munged --force --key-file={at}/munge.key --log-file=/run/munge/log"
        " --seed-file=/run/munge/seed 2>/dev/null",
        f"exec </dev/null >>{at}/slurm-start.log 2>&1",
        *(["slurmctld"] if name == LOGIN else []),
        f"slurmd -d {at}/programs/slurmstepd",
    ]
    on(folder, name, "\n".join(script))


def write_inventory(folder):
    """It has no way to the compute nodes. hosts.yml keeps those, for comparison."""
    over_ssh = yaml.safe_load((folder / "hosts.yml").read_text())["nixl_nodes"]["vars"]
    variables = {
        **over_ssh,
        "ansible_user": USER,
        "nixlops_launcher": "slurm",
        "nixlops_slurm_login": "login",
        "nixlops_slurm_partition": "gpu",
        "nixlops_slurm_python": sys.executable,
        "nixlops_slurm_work_dir": WORK_DIR,
    }
    inventory = {"all": {"hosts": {"login": {"ansible_host": HOSTS[LOGIN]}}, "vars": variables}}
    (folder / "slurm.yml").write_text(yaml.safe_dump(inventory))


def down(folder):
    first_process.stop(folder)
    if (folder / "cgroups").exists():
        cgroups.remove(folder)
    ssh_hosts.down(folder)


def up(folder: Path):
    tree = packages()
    down(folder)
    ssh_hosts.up(folder)
    try:
        if CONSTRAINED:
            cgroups.make(folder)
        add_user(folder)
        write_configuration(folder, tree)
        write_gpu_commands(folder)
        for name in (LOGIN, *NODES):
            start_daemons(folder, name)
        idle = "sinfo --noheader --partition=mixed --states=idle --responding --format=%D"
        wait_until(lambda: on(folder, LOGIN, idle).strip() == str(len(HOSTS)), 60)
    except BaseException:
        print(*(path.read_text() for path in folder.glob("slurm*.log")), file=sys.stderr)
        down(folder)
        raise
    write_inventory(folder)
