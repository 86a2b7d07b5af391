"""The task that srun starts on a compute node. It does there what modules do over SSH.

Requests and replies are JSON lines on its standard input and output. When its input or its job
ends, it removes all that it has started. As a branch, it passes requests on to further agents.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ..errors import NixlopsError
from ..etcd import endpoint, server
from ..facts.node import gather
from ..piped import parameters
from ..probe import install
from ..worker import launch
from ..worker.peers import in_background
from ..workspace import Workspace
from . import client
from .children import Agents, News

_ENDINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_LEAVE_SECONDS = 6  # less than the relay gives a branch


def _ignore_signals() -> None:
    for signum in _ENDINGS:
        signal.signal(signum, signal.SIG_IGN)


def _inspect(params: dict[str, Any], _: bool) -> dict[str, Any]:
    """A cgroup also answers for access(), which unlike open() does not wake the driver."""
    devices = Path("/dev").glob("nvidia[0-9]*")
    return {
        "node": gather(params),
        "given_gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "barred_gpus": sum(not os.access(device, os.R_OK | os.W_OK) for device in devices),
    }


_MODULES: dict[str, Callable[[dict[str, Any], bool], dict[str, Any]]] = {
    "branch": lambda *_: {"version": client.run("srun", "--version")},  # whether it can be one
    "etcd_endpoint": endpoint.reconcile,
    "etcd_server": server.reconcile,
    "node_info": _inspect,
    "probe_install": install.reconcile,
    "worker_process": launch.reconcile,
}


class Sweeper:
    """A process that removes the agent's workspaces when the agent ends, even by SIGKILL.

    Without cgroups, Slurm would lose track of a killed agent's worker, and leave it on the GPUs.
    """

    def __init__(self) -> None:
        receiving, self._sending = os.pipe()
        self._id = os.fork()
        if self._id == 0:
            try:
                os.setsid()
                os.close(self._sending)
                os.closerange(0, 3)
                self._sweep(receiving)
            finally:
                os._exit(0)
        os.close(receiving)

    @staticmethod
    def _sweep(receiving: int) -> None:
        _ignore_signals()
        with os.fdopen(receiving) as lines:
            paths = set(map(json.loads, lines))
        for path in paths:
            with contextlib.suppress(NixlopsError, OSError):
                Workspace(path).remove()

    def note(self, workspace: str) -> None:
        os.write(self._sending, json.dumps(workspace).encode() + b"\n")

    def finish(self) -> None:
        os.close(self._sending)
        os.waitpid(self._id, 0)


class Agent:
    def __init__(self) -> None:
        self._output = threading.Lock()
        self._sweeper = Sweeper()
        self._further = Agents(self._tell)

    def _perform(self, request: dict[str, Any]) -> Any:
        if "module" in request:
            params = parameters(request["arguments"])
            if params["path"]:
                self._sweeper.note(params["path"])
            return _MODULES[request["module"]](params, False)
        finished = subprocess.run(
            request["command"], input=request["input"], capture_output=True, text=True, check=False
        )
        return {"rc": finished.returncode, "stdout": finished.stdout, "stderr": finished.stderr}

    def _answer(self, request: dict[str, Any]) -> None:
        try:
            outcome = {"result": self._perform(request)}
        except Exception as error:
            is_expected = isinstance(error, (NixlopsError, OSError))
            outcome = {"error": str(error) if is_expected else repr(error)}
        self._tell({"reply": request["id"], **outcome})

    def _tell(self, news: News) -> None:
        with self._output:
            # The leading line break ends whatever a task prolog has printed.
            print("\n" + json.dumps(news), flush=True)

    def serve(self) -> None:
        for request in map(json.loads, sys.stdin.buffer):
            if "pass_on" in request:
                self._further.send(request["pass_on"])
            else:
                in_background(functools.partial(self._answer, request))

    def leave(self) -> NoReturn:
        _ignore_signals()
        try:
            self._further.end(_LEAVE_SECONDS)
            # A worker that is stopped here has not died by itself.
            self._output.acquire(timeout=5)
            self._sweeper.finish()
        finally:
            os._exit(0)


def main() -> None:
    agent = Agent()
    for signum in _ENDINGS:
        signal.signal(signum, lambda *_: agent.leave())
    try:
        agent.serve()
    finally:
        agent.leave()
