"""Test hosts with a real sshd each, on two or more bridges with shaped links and no route out."""

import contextlib
import os
import secrets
import shlex
import shutil
import socket
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from ansible_collections.nixlops.bench.plugins.module_utils.cache import fill_once
from ansible_collections.nixlops.bench.plugins.module_utils.etcd import binary
from ansible_collections.nixlops.bench.plugins.module_utils.probe import install
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import VARIABLES

from . import first_process
from .trees import CACHE

LINK = "tbf rate 200mbit burst 256kb latency 100ms"
SWITCH = "10.77.0.254"
LIFETIME = 2400
WORK_DIR = "/run/nixlops"  # on each host's own tmpfs
RELAY = [sys.executable, "-IS", str(Path(__file__).with_name("relay.py"))]
SELF = ["env", f"PYTHONPATH={Path(__file__).parents[1]}", sys.executable, "-m", "testbed.ssh_hosts"]
# On a host, these give it a /dev of its own, so that stand-in devices never reach the machine's.
OWN_DEV = (
    "mkdir /run/dev; mount -t tmpfs -o mode=755 none /run/dev; cd /dev",
    "cp -a null zero full random urandom tty ptmx fd stdin stdout stderr /run/dev",
    "for part in pts shm; do mkdir /run/dev/$part; mount --bind $part /run/dev/$part; done",
    "cd /; mount --rbind /run/dev /dev",
)


def addresses(count):
    return {name: f"10.77.0.{n}" for n, name in enumerate(string.ascii_lowercase[:count], start=1)}


HOSTS = addresses(4)


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


def provide_tools():
    if not all(map(shutil.which, ("ip", "tc", "ssh"))):
        sh("apt-get -qq update; apt-get -qq install -y iproute2 openssh-client")


def provide_packages():
    """The hosts have no route out, so all that they need is fetched here."""
    provide_tools()
    # Unpacked, because installing it would start an sshd on this machine.
    fill_once(
        CACHE / "test-sshd", lambda to: binary.unpack_debs(["openssh-server", "libwrap0"], to)
    )
    binary.obtain(CACHE)
    wheel = ("nixl-cu12", VARIABLES["nixlops_probe_version"])
    entry = install.cache_entry(CACHE, sys.version_info[:2], *wheel)
    install.install(entry, sys.executable, *wheel, [])


def write_keys(folder):
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)


def write_files(folder):
    write_keys(folder)
    helpers = {"SshdSessionPath": "sshd-session", "SshdAuthPath": "sshd-auth"}  # OpenSSH 9.8 on
    (folder / "sshd_config").write_text(
        f'HostKey "{folder}/host_key"\nAuthorizedKeysFile "{folder}/user_key.pub"\n'
        "StrictModes no\nUsePAM no\nPasswordAuthentication no\nPidFile none\n"
        "Subsystem sftp internal-sftp\n"
        + "".join(
            f'{option} "{path}"\n'
            for option, name in helpers.items()
            for path in (CACHE / "test-sshd").rglob(name)
        )
    )
    (folder / "passwd").write_text("root:*:0:0::/run/home:/bin/sh\nsshd:*:99:99::/run:/bin/false\n")
    (folder / "shadow").write_text("root:*:19000:0:99999:7:::\n")
    (folder / "known_hosts").write_text(f"10.77.0.* {(folder / 'host_key.pub').read_text()}")


def connection_variables(folder):
    """Ansible names its shared connections by address, and testbeds have the same addresses."""
    return {
        "ansible_ssh_common_args": shlex.join(["-F", str(folder / "ssh_config")]),
        "ansible_control_path": f"%(directory)s/{secrets.token_hex(4)}-%%h-%%r",
    }


def cheap_connections():
    """Lines for an ssh_config. testinfra shares a connection only if it finds a path for that."""
    path = Path(tempfile.gettempdir(), f"nixlops-test-{secrets.token_hex(4)}-%h")
    return f'KexAlgorithms curve25519-sha256\nControlPath "{path}"\n'


def write_inventory(folder, pid, count):
    relay = ["nsenter", f"--net=/proc/{pid}/ns/net", *RELAY, "%h"]
    (folder / "ssh_config").write_text(
        f'User root\nIdentityFile "{folder}/user_key"\nUserKnownHostsFile "{folder}/known_hosts"\n'
        f"ProxyCommand {shlex.join(relay)}\n{cheap_connections()}"
    )
    variables = {
        **connection_variables(folder),
        "ansible_python_interpreter": sys.executable,
        "nixlops_work_dir": WORK_DIR,
        "nixlops_cache_dir": str(CACHE),
        "nixlops_env": {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth0"},
        "nixlops_gpus": "none",
        "nixlops_expected_gb_s": 0.025,  # a veth shows no rate
        "nixlops_options": {"max_block_size": "4MiB", "num_iter": 16, "warmup_iter": 1},
    }
    hosts = {name: {"ansible_host": address} for name, address in addresses(count).items()}
    inventory = {"nixl_nodes": {"hosts": hosts, "vars": variables}}
    (folder / "hosts.yml").write_text(yaml.safe_dump(inventory))


def sshd_script(folder, config):
    """For a mount namespace of its own."""
    tree = CACHE / "test-sshd"
    libraries = next(tree.rglob("libwrap.so.0")).parent
    at = shlex.quote(str(folder))
    return f"""
        mount -t tmpfs none /run
        mkdir /run/sshd /run/home {WORK_DIR}
        mount --bind {at}/passwd /etc/passwd
        mount --bind {at}/shadow /etc/shadow
        export LD_LIBRARY_PATH={shlex.quote(str(libraries))}
        exec {shlex.quote(str(tree))}/usr/sbin/sshd -D -e -f {shlex.quote(str(config))}
    """


def _prefix(link):
    """Of the names of its bridge and of the bridge's ports."""
    return {0: "", 1: "rail-"}.get(link, f"rail{link}-")


def start_host(folder, name, address, links):
    set_up = "\n".join(
        f"ip address add {address.replace('10.77.', f'10.{77 + n}.')}/24 dev eth{n}\n"
        f"ip link set eth{n} up; tc qdisc add dev eth{n} root {LINK}"
        for n in range(links)
    )
    script = f"""
        echo ready; read -r plugged_in
        hostname {name}
        mount -t sysfs none /sys
        ip link set lo up
        {set_up}
        {sshd_script(folder, folder / "sshd_config")}
    """
    namespaces = ["--net", "--pid", "--mount", "--uts", "--ipc", "--fork", "--mount-proc"]
    host = subprocess.Popen(
        ["unshare", *namespaces, "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    host.stdout.readline()
    for link in range(links):
        port = f"{_prefix(link)}to-{name}"
        sh(f"""
            ip link add {port} type veth peer name eth{link} netns {host.pid}
            ip link set {port} master {_prefix(link)}switch up
        """)
    os.write(host.stdin.fileno(), b"\n")


def inside(folder, count, links, lifetime):
    for link in range(links):
        sh(f"ip link add {_prefix(link)}switch up type bridge")
    sh(f"ip address add {SWITCH}/24 dev switch; ip link set lo up")
    for name, address in addresses(count).items():
        start_host(folder, name, address, links)
    deadline = time.monotonic() + 30
    for address in addresses(count).values():
        while True:
            with contextlib.suppress(OSError), socket.create_connection((address, 22), 2):
                break
            if time.monotonic() > deadline:
                sys.exit(f"no sshd at {address}")
            time.sleep(0.1)
    (folder / "ready").touch()
    time.sleep(lifetime)


def up(folder, count=4, links=2, lifetime=LIFETIME):
    down(folder)
    folder.mkdir(parents=True)
    provide_packages()
    write_files(folder)
    command = [*SELF, folder, str(count), str(links), str(lifetime)]
    pid = first_process.start(folder, command, (folder / "ready").exists)
    write_inventory(folder, pid, count)


def down(folder):
    first_process.stop(folder)
    if (folder / "sshd_config").exists() or (folder / "pid").exists():
        shutil.rmtree(folder)


@contextlib.contextmanager
def running(count, links=2, lifetime=LIFETIME):
    """Yields the testbed's folder, and its inventory."""
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "testbed")
        try:
            up(folder, count, links, lifetime)
            yield folder, yaml.safe_load((folder / "hosts.yml").read_text())
        finally:
            down(folder)


if __name__ == "__main__":
    inside(Path(sys.argv[1]), *map(int, sys.argv[2:]))
