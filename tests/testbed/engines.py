"""Real Docker engines and registries in namespaces with no route out.

Scenario `image` has one engine, `docker` three more on hosts a, b and c, and the others the
images that a kind cluster needs. In `kind_gpu` the engine is that of a stand-in GPU machine.
FOLDER/bin gets docker, kind and the like, and `inside`, which runs
a command in the testbed's network. Its ansible-playbook and pytest go through that.
"""

import contextlib
import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.module_utils.etcd import binary

from . import cgroups, first_process, gpu_hosts, gpu_machine, mirror, trees

HOSTS = {name: f"10.78.0.{number}" for number, name in enumerate("abc", start=1)}
WITH_CLUSTER = ("kubernetes", "kind_gpu", "fake_gpu")
REGISTRY = f"{mirror.HUB}:5002"


def _write_command(path, *command, first=""):
    path.write_text(f'#!/bin/sh\n{first}exec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)


def _write_commands(folder, kind, pid, programs, hosts):
    commands, plugins = folder / "bin", folder / "docker/cli-plugins"
    for destination in (commands, plugins):
        destination.mkdir(parents=True)
    (plugins / "docker-buildx").symlink_to(*trees.engine().rglob("cli-plugins/docker-buildx"))
    for program in programs:
        (commands / program.name).symlink_to(program)
    engine = [f"DOCKER_HOST=unix://{folder}/sockets/main.sock", f"DOCKER_CONFIG={folder}/docker"]
    inside = [
        "nsenter",
        f"--net=/proc/{pid}/root/run/netns/main",
        "env",
        "--unset=KUBECONFIG",
        *engine,
    ]
    inside += [
        "no_proxy=*",
        "NO_PROXY=*",
        *(f"HELM_{name}_HOME={folder}/helm" for name in ("CACHE", "CONFIG", "DATA")),
        f"NIXLOPS_TESTBED={folder}",
        f"PATH={commands}:{os.environ['PATH']}",
    ]
    if kind in WITH_CLUSTER:
        inside.append("NIXLOPS_TESTBED_HAS_CLUSTER=1")  # for support/warm_start.py
    _write_command(commands / "inside", *inside)
    for name in ("ansible-playbook", "pytest"):
        real = shlex.quote(str(Path(sys.executable).with_name(name)))
        outside = f'case "$*" in */create.yml*|*/destroy.yml*) exec {real} "$@" ;; esac\n'
        _write_command(
            commands / name,
            commands / "inside",
            Path(sys.executable).with_name(name),
            first=outside,
        )
    for host in hosts:
        network = f"--net=/proc/{pid}/root/run/netns/{host}"
        _write_command(commands / f"python-{host}", "nsenter", network, sys.executable)


def _write_inventory(folder, kind, password, hosts):
    login = {
        "nixlops_registry": REGISTRY,
        "nixlops_registry_insecure": True,
        "nixlops_registry_username": "tester",
        "nixlops_registry_password": password,
    }
    (folder / "login.json").write_text(json.dumps(login))
    # On top of inventories/kind, or that of the scenario's name.
    cluster = {
        "nixlops_kind_image": mirror.NODE_IMAGE,
        "nixlops_kubeconfig": str(folder / "kubeconfig"),
    }
    variables = {
        "nixlops_engine": "probe",
        "nixlops_gpus": "none",
        "nixlops_judge_fleet": False,  # unshaped, so the figures are those of a busy CPU
        "nixlops_env": {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth0"},
        "nixlops_options": {"max_block_size": "4MiB", "num_iter": 8},
        **{
            # Debian's QEMU, unlike the one that Docker ships, does not search PATH.
            "image": {
                **login,
                "nixlops_architectures": "both",
                "nixlops_image_python": "/usr/bin/python3",
            },
            "docker": {**login, "nixlops_launcher": "docker", "nixlops_judge_speed": False},
            "kubernetes": cluster,
            "fake_gpu": cluster,
            "kind_gpu": {**cluster, **gpu_machine.variables(folder)},
        }[kind],
    }
    nodes = {
        host: {
            "ansible_connection": "local",
            "ansible_python_interpreter": str(folder / f"bin/python-{host}"),
            "nixlops_address": HOSTS[host],
            "nixlops_docker_host": f"unix://{folder}/sockets/{host}.sock",
        }
        for host in hosts
    }
    inventory = {"nixl_nodes": {"hosts": nodes, "vars": variables}}
    (folder / "hosts.yml").write_text(json.dumps(inventory))


def up(folder, kind):
    down(folder)
    hosts = list(HOSTS) if kind == "docker" else []
    parts = [trees.engine(), mirror.build(kind in WITH_CLUSTER), trees.lean_wheels()]
    programs = [trees.engine() / "usr/bin" / name for name in ("docker", "kind")]
    if kind in WITH_CLUSTER:
        programs += [trees.kubernetes() / name for name in ("kubectl", "helm")]
    if kind == "fake_gpu":
        programs += [trees.prometheus() / name for name in ("prometheus", "promtool")]
    parts.append(gpu_hosts.packages() if kind == "kind_gpu" else "")
    if hosts:
        binary.obtain(trees.CACHE)  # the hosts have no route out
    (folder / "sockets").mkdir(parents=True)
    for name in ("main", *hosts):  # the check of free space looks for it outside the testbed
        (folder / "data" / name).mkdir(parents=True)
    if kind == "kind_gpu":
        programs.append(gpu_machine.install(folder))
    password = secrets.token_hex(8) + " $(x) 'é\""
    shell, script = ["env", *mirror.THRIFTY_GO, "sh"], Path(__file__).with_name("engines.sh")

    def engines_answer():
        hosts_up = (f"--host=unix://{folder}/sockets/{name}.sock" for name in ("main", *hosts))
        asked = (subprocess.run([programs[0], h, "version"], capture_output=True) for h in hosts_up)
        return all(answer.returncode == 0 for answer in asked)

    pid = first_process.start(
        folder,
        ["--cgroup", "--ipc", "--uts", *shell, script, folder, *parts, password, *hosts],
        engines_answer,
        before=cgroups.make(folder, weight=4 if kind in WITH_CLUSTER else 1),
    )
    _write_commands(folder, kind, pid, programs, hosts)
    _write_inventory(folder, kind, password, hosts)


@contextlib.contextmanager
def running(kind):
    """Yields the folder of a fresh testbed."""
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "testbed")
        try:
            up(folder, kind)
            yield folder
        finally:
            down(folder)


def run_inside(kind, module, *arguments):
    """Run a Python module in the network of a fresh testbed, and return its exit code."""
    with running(kind) as folder:
        return subprocess.call([folder / "bin/inside", sys.executable, "-m", module, *arguments])


def down(folder):
    first_process.stop(folder)
    if (folder / "cgroups").exists():
        cgroups.remove(folder)
        shutil.rmtree(folder)
