"""Two hosts with systemd, sshd, Docker and containerd, and a stand-in for eight GPUs.

Each has only a loopback interface. On it, it serves a registry and the stand-in toolkit packages.
"""

import json
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.gpu_node import GpuNode, write
from support.runs import ROOT

from . import cgroups, first_process, mirror, ssh_hosts, trees

HOSTS = ("a", "b")
USER_SITE = "root/.local/lib/python3.9/site-packages"
PACKAGE_SOURCES = Path(__file__).with_name("toolkit_packages")


def _images():
    """A stand-in for the image that verification uses by default."""
    runtime = trees.runtime()

    def fill(folder):
        mirror.add_ubuntu(mirror.Storage(folder), runtime)

    return trees.cached("gpu-images", (runtime, Path(mirror.__file__).read_text()), fill)


def packages():
    tree = trees.gpu_host()

    def fill(folder):
        with tempfile.TemporaryDirectory(dir=trees.CACHE) as scratch:
            script = (
                'folder=$1 tree=$2; . "$3/../tree.sh"; bind "$3" /sources; bind "$4" /repository; '
                "mount --rbind /dev root/dev; mount -t proc none root/proc; "
                "exec chroot root sh /sources/build.sh"
            )
            arguments = (scratch, tree, PACKAGE_SOURCES, folder)
            trees.run(*first_process.UNSHARE, "sh", "-ec", script, "sh", *arguments)

    sources = [path.read_text() for path in sorted(PACKAGE_SOURCES.iterdir()) if path.is_file()]
    return trees.cached("toolkit-packages", (tree, sources), fill)


def _ssh_config(folder, name):
    pid = (folder / name / "pid").read_text()
    relay = ["nsenter", f"--net=/proc/{pid}/ns/net", *ssh_hosts.RELAY, "127.0.0.1"]
    return (
        f'Host {name}\nUser tester\nIdentityFile "{folder}/user_key"\nBatchMode yes\n'
        f'UserKnownHostsFile "{folder}/known_hosts"\nProxyCommand {shlex.join(relay)}\n'
        + ssh_hosts.cheap_connections()
    )


def _start(folder, name, parts):
    own = folder / name
    GpuNode().install_smi(own / "files")
    files = {
        "etc/ssh/sshd_config": "HostKey /etc/ssh/host_key\nAuthorizedKeysFile /etc/ssh/user_key\n"
        "Subsystem sftp internal-sftp\n",
        "etc/ssh/user_key": (folder / "user_key.pub").read_text(),
        "usr/lib/libnvidia-ml.so.580.65.06": "",
    }
    write(own / "files", files)
    (own / "files" / USER_SITE / "compiled").mkdir(parents=True)
    shutil.copy(
        ROOT / "tests/support/warm_start.py", own / "files" / USER_SITE / "usercustomize.py"
    )
    shutil.copy(folder / "host_key", own / "files/etc/ssh")

    def is_up():
        (own / "ssh_config").write_text(_ssh_config(folder, name))
        units = (
            "systemctl is-active --quiet packages && systemctl is-active --quiet docker-registry"
        )
        ssh = ["ssh", "-F", own / "ssh_config", name, f"docker version && {units}"]
        return subprocess.run(ssh, capture_output=True).returncode == 0

    script = Path(__file__).with_suffix(".sh")
    arguments = ["--cgroup", "--ipc", "--uts", "sh", script, own, *parts]
    first_process.start(own, arguments, is_up, before=cgroups.make(own))


def up(folder):
    down(folder)
    folder.mkdir(parents=True)
    ssh_hosts.provide_tools()
    tree, has_oldest = trees.gpu_host(), shutil.which("micromamba")
    parts = [tree, _images(), packages(), trees.oldest_python() if has_oldest else ""]
    ssh_hosts.write_keys(folder)
    (folder / "known_hosts").write_text(f"* {(folder / 'host_key.pub').read_text()}")
    for name in HOSTS:
        _start(folder, name, parts)
    (folder / "ssh_config").write_text("".join(_ssh_config(folder, name) for name in HOSTS))
    variables = {
        **ssh_hosts.connection_variables(folder),
        "ansible_ssh_pipelining": True,
        "ansible_python_interpreter": "/opt/python/bin/python3" if has_oldest else "python3",
        "nixlops_toolkit_repository": "http://127.0.0.1:8000",
    }
    inventory = {"nixl_nodes": {"hosts": dict.fromkeys(HOSTS), "vars": variables}}
    (folder / "hosts.yml").write_text(json.dumps(inventory))


def down(folder):
    for own in (folder / name for name in HOSTS):
        first_process.stop(own)
        if (own / "cgroups").exists():
            cgroups.remove(own)
    if (folder / "host_key").exists():
        shutil.rmtree(folder)
