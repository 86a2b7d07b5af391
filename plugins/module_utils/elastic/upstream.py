"""Run NIXL's own elastic test of nixl_ep, with the flags that its version has."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from .. import commands
from ..errors import NixlopsError
from ..network import is_listening
from .events import tell
from .phases import returns

_VALIDATION_FLAGS = ("--validate-phase-failures", "--validate-plan")
# As in NIXL's CI. A version that lacks one has its own fixed value.
_DEFAULTS = {"num-experts-per-rank": 32, "num-topk": 8, "num-tokens": 256, "timeout-ms": 10000}
_RELEASES_RANK = re.compile(rb"SIGTERM \(\d+\) received|this rank is being removed")
_GPUS_OF_A_NODE = 8  # the test gives its processes GPUs 0 to 7 in turn
_PORTS = (9999, 10000)
_HELP_SECONDS = 120  # it imports torch


def _lack(request: dict[str, Any]) -> tuple[str, str] | None:
    """What keeps the test from running here: its kind, and the reason."""
    needed = min(request["processes"] - returns(request["phases"]), _GPUS_OF_A_NODE)
    if not importlib.util.find_spec("nixl_ep"):
        return "ep", f"{sys.executable} has no nixl_ep"
    if not Path(request["script"]).is_file():
        return "ep", f"NIXL's test is not at {request['script']}; see nixlops_elastic_script"
    if request["gpus"] < needed:
        return "ep", f"it needs {needed} GPU(s), and the worker has {request['gpus']}"
    if request["kind"] == "rdma" and not request["has_ports"]:
        return "ports", "no RDMA port is active"
    return None


def arguments(request: dict[str, Any], offered: set[str]) -> list[str]:
    options = {name: value for name, value in _DEFAULTS.items() if f"--{name}" in offered}
    options.update(request["options"])
    if unknown := [name for name in request["options"] if f"--{name}" not in offered]:
        raise NixlopsError(f"this version of the test has no --{unknown[0]}")
    if "--etcd-server" in offered and "etcd-server" not in options:
        # By itself it would write to whatever etcd the node has.
        raise NixlopsError("this version needs an etcd: set etcd-server in nixlops_elastic_options")
    found = [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in options.items()
        if value is not False
    ]
    found += [flag for flag in _VALIDATION_FLAGS if flag in offered][:1]
    if "--disable-ll-nvlink" in offered:
        return found + ["--disable-ll-nvlink"] * (request["kind"] == "rdma")
    if "--nvlink-backend" in offered:
        return found + ["--nvlink-backend=none"] * (request["kind"] == "rdma")
    raise NixlopsError("this version of the test cannot choose between NVLink and RDMA")


class Launches:
    """The test hands out ranks by arrival, so a spare process starts only once a rank is free."""

    def __init__(self, command: list[str], env: dict[str, str], spare: list[str] | None) -> None:
        self._command, self._env, self._spare = command, env, spare
        self._exit_codes: list[int] = []

    def run(self, further: list[str]) -> None:
        process = subprocess.Popen(
            [*self._command, *further],
            env=self._env,
            stdout=subprocess.PIPE,
            preexec_fn=commands.bound_to_parent(),
        )
        spares = []
        for line in process.stdout or ():
            os.write(1, line)
            for _ in _RELEASES_RANK.findall(line) if self._spare else ():
                spares.append(threading.Thread(target=self.run, args=[self._spare]))
                spares[-1].start()
        self._exit_codes.append(process.wait())
        for spare in spares:
            spare.join()

    @property
    def exit_code(self) -> int:
        worst = next(filter(None, self._exit_codes), 0)
        return worst if worst >= 0 else 128 - worst


def _run(request: dict[str, Any]) -> int:
    if taken := list(filter(is_listening, _PORTS)):
        raise NixlopsError(f"the test needs TCP port {taken[0]}, which another program holds")
    script, phases = Path(request["script"]).absolute(), request["phases"]
    search_path = (script.parent.parent, script.parent, os.environ.get("PYTHONPATH"))
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, filter(None, search_path)))}
    shown = commands.run([sys.executable, str(script), "--help"], _HELP_SECONDS, env)
    if shown.code != 0:
        raise NixlopsError(f"{script.name} does not start: {shown.summary}")
    offered = set(re.findall(r"--[a-z][a-z-]*", shown.stdout))
    plan = Path(f"elastic-{request['kind']}.json").absolute()
    plan.write_text(json.dumps(phases))
    command = [sys.executable, str(script), f"--plan={plan}", *arguments(request, offered)]
    spare = None
    if returns(phases):
        server = "--tcp-server" if "--tcp-server" in offered else "--rank-server"
        spare = ["--num-processes=1", f"{server}=127.0.0.1"]
    first = [f"--num-processes={request['processes'] - returns(phases)}"]
    tell("command", command=[*command, *first], validates=not offered.isdisjoint(_VALIDATION_FLAGS))
    launches = Launches(command, env, spare)
    launches.run(first)
    return launches.exit_code


def main() -> None:
    request = json.loads(sys.argv[2])
    request["script"] = str(Path(request["script"]).expanduser())
    if lack := _lack(request):
        tell("lack", kind=lack[0], reason=lack[1])
        return
    try:
        sys.exit(_run(request))
    except NixlopsError as error:
        tell("error", message=str(error))
        sys.exit(1)
