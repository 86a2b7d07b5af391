"""A stand-in Slurm cluster of simulated nodes. The relay and its branches are real processes.

The commands print what those of Slurm 22.05 do. A step's agent is a thread of one server.
"""

import contextlib
import json
import multiprocessing
import os
import resource
import socketserver
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.module_utils.slurm import client, login

from .in_process import ThisMachine

_COMMANDS = {
    "salloc": 'echo "$@" > "$at/salloc"; cat; rm "$at/job"',
    "scancel": 'rm -f "$at/job"',
    "squeue": '[[ "$*" = *--name=* && ! -e "$at/salloc" ]] || cat "$at/job" || true',
    "sinfo": """case "$*" in
        --version) echo slurm-wlm 22.05.8 ;;
        *--Node*) cat "$at/nodes" ;;
        *) echo 'gpu*|infinite' ;;
    esac""",
    "scontrol": """case "$2" in
        hostnames) tr , '\\n' <<< "$3" ;;
        config) cat "$at/config" ;;
        topology) cat "$at/topology" ;;
        *) cat "$at/details" ;;
    esac""",
    "srun": """[ $# != 1 ] || exit 0
    node=$(printf '%s\\n' "$@" | sed -n 's/^--nodelist=//p')
    echo $PPID >> "$at/sruns"
    if [ -e "$at/broken-$node" ]; then echo "srun: error: Task launch failed" >&2; exit 1; fi
    if [[ "$*" = *-branch\\ * ]]; then echo $$ > "$at/branch-$node"; exec "${@: -5}"; fi
    exec 3<> "/dev/tcp/127.0.0.1/$(< "$at/port")"
    echo "$node" >&3
    cat <&3 &
    cat >&3
    echo >&3
    wait""",
}


class _Agent(socketserver.StreamRequestHandler):
    def _perform(self, node, request):
        nodes = self.server.nodes
        if "command" in request:
            return nodes.execute(node, request["command"], request["input"])
        of_step = {"given_gpus": "0,1,2,3,4,5,6,7", "barred_gpus": 0}
        return nodes.module(node, request["module"], request["arguments"]) | of_step

    def handle(self):
        node, _code = self.rfile.readline().decode().strip(), self.rfile.readline()
        while line := self.rfile.readline().strip():
            request = json.loads(line)
            try:
                outcome = {"result": self._perform(node, request)}
            except NixlopsError as error:
                outcome = {"error": str(error)}
            self.wfile.write(json.dumps({"reply": request["id"], **outcome}).encode() + b"\n")


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 1024


def _seconds_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class LoginNode(ThisMachine):
    """Write to `folder/job` or `topology` to change it; `folder/broken-NODE` breaks a node."""

    def __init__(self, folder):
        self.folder = folder
        self._relay, self._relay_seconds, self._asking_seconds = None, 0, 0

    def module(self, name, arguments):
        if name == "slurm_info":
            return {"slurm": client.survey(arguments["job_id"], arguments["node_list"])}
        self.cpu_seconds()
        result = login.reconcile(arguments, False)
        if "path" in result:
            self._relay = Path(result["path"], "relay.pid").read_text()
        return result

    def execute(self, command, line):
        before = _seconds_of_children()
        try:
            return super().execute(command, line)
        finally:
            self._asking_seconds += _seconds_of_children() - before

    def cpu_seconds(self):
        """So far, of the relay and of the commands that carry requests to it."""
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{self._relay}/stat").read_text().rpartition(")")[2].split()
            self._relay_seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        return self._relay_seconds + self._asking_seconds

    def most_sruns(self):
        """That one process, and so one host, has started."""
        return max(Counter((self.folder / "sruns").read_text().split()).values())


def _install(folder, names, ports):
    (folder / "bin").mkdir(parents=True)
    for name, script in _COMMANDS.items():
        (folder / "bin" / name).write_text(f"#!/bin/bash\nat=${{0%/*}}/..\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    listed = ",".join(names)
    files = {
        "nodes": "".join(f"{name}|gpu|idle|gpu:h100:8(S:0-1)|none\n" for name in names),
        "config": f"SrunPortRange           = 60001-{60000 + ports}\n",
        "topology": "",
        "job": f"7|RUNNING|UNLIMITED|UNLIMITED|{os.getuid()}|{listed}|None\n",
        "details": f"JobId=7 JobName=x\n     Nodes={listed} CPU_IDs=0-111 Mem=0 "
        "GRES=gpu:h100:8(IDX:0-7)\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)


@contextlib.contextmanager
def cluster(bench, nodes, ports=3000):
    """Has the bench use it, and yields its login node. `ports` is the size of SrunPortRange."""
    folder = bench.folder / "slurm"
    _install(folder, nodes.names, ports)
    with _Server(("127.0.0.1", 0), _Agent) as server:
        server.nodes = nodes
        (folder / "port").write_text(str(server.server_address[1]))
        agents = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        agents.start()
    login_node = LoginNode(folder)
    bench.connect = lambda _: login_node
    bench.variables |= {
        "nixlops_launcher": "slurm",
        "nixlops_slurm_python": sys.executable,
        "nixlops_slurm_work_dir": str(folder),
    }
    try:
        with mock.patch.dict(os.environ, PATH=f"{folder}/bin:{os.environ['PATH']}"):
            yield login_node
    finally:
        agents.kill()
        agents.join()
