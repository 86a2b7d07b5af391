"""The process on the login node that holds a run's job, and passes requests to its agents.

salloc and every srun read from it through a pipe, so the job cannot outlive it. It ends when it
is told to, and when the controller has been silent for too long.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

from ..errors import NixlopsError
from ..worker.peers import in_background
from . import client
from .children import Child
from .login import SOCKET

_LEAVE_SECONDS = 8
_BATCH_SECONDS = 0.02  # the nodes finish a round together, so their replies can travel together


class Relay:
    """Its workspace is the current folder. Every request may be repeated."""

    def __init__(self, job_name: str, idle_seconds: int) -> None:
        self._job_name = job_name
        self._idle_seconds = idle_seconds
        self._heard = time.monotonic()
        self._changed = threading.Condition()
        self._code = base64.b64encode(Path(sys.argv[0]).read_bytes())
        self._salloc: Child | None = None
        self._agents: dict[str, Child] = {}
        self._sent: set[str] = set()

    def _allocate(self, arguments: list[str]) -> None:
        with self._changed:
            command = ["salloc", *arguments, f"--job-name={self._job_name}", "cat"]
            self._salloc = self._salloc or Child(command, self._changed)

    def _job(self, job_id: str | None) -> dict[str, Any]:
        refusal = self._salloc.ending if self._salloc else None  # first, or it could be too new
        job = client.job_by_id(job_id) if job_id else client.job_by_name(self._job_name)
        nodes = client.host_names(job["nodes"]) if job and job["state"] == "RUNNING" else []
        return {"job": job, "nodes": nodes, "refusal": refusal}

    def _send(self, request: dict[str, Any]) -> None:
        name = request["agent"]
        if request["id"] in self._sent:
            return
        self._sent.add(request["id"])
        if request.get("srun") and name not in self._agents:
            self._agents[name] = Child(request["srun"], self._changed)
            self._agents[name].send(self._code)
        if name in self._agents:
            self._agents[name].send(json.dumps(request).encode())

    def _replies(self, awaited: dict[str, str]) -> dict[str, Any]:
        found = {}
        for key, name in awaited.items():
            agent = self._agents.get(name)
            if agent and key in agent.replies:
                found[key] = agent.replies[key]
            elif not agent or agent.ending:
                found[key] = {"ended": agent.ending if agent else "it was never started"}
        return found

    def _exchange(
        self, requests: list[dict[str, Any]], awaited: dict[str, str], wait: float
    ) -> dict[str, Any]:
        """Replies are kept until they are no longer awaited, since SSH may lose them."""
        with self._changed:
            for agent in self._agents.values():
                agent.replies = {key: got for key, got in agent.replies.items() if key in awaited}
            for request in requests:
                self._send(request)
            self._changed.wait_for(lambda: self._replies(awaited), wait)
            self._changed.wait_for(
                lambda: len(self._replies(awaited)) == len(awaited), _BATCH_SECONDS
            )
            agents = {key: self._agents.get(name) for key, name in awaited.items()}
            said = {key: agent.last_words for key, agent in agents.items() if agent}
            return {"replies": self._replies(awaited), "said": said}

    def _answer(self, connection: socket.socket) -> None:
        operations: dict[str, Any] = {
            "allocate": self._allocate,
            "job": self._job,
            "exchange": self._exchange,
        }
        with (
            contextlib.suppress(OSError, ValueError),
            connection,
            connection.makefile("rb") as lines,
        ):
            request = json.loads(lines.readline())
            self._heard = time.monotonic()
            try:
                outcome = {"result": operations[request["operation"]](**request["arguments"])}
            except NixlopsError as error:
                outcome = {"error": str(error)}
            self._heard = time.monotonic()
            connection.sendall(json.dumps(outcome).encode() + b"\n")

    def serve(self) -> None:
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(SOCKET)  # relative, since a socket's path holds only 107 bytes
            server.listen()
            server.settimeout(1)
            while time.monotonic() < self._heard + self._idle_seconds:
                with contextlib.suppress(socket.timeout):
                    in_background(functools.partial(self._answer, server.accept()[0]))

    def _close(self, children: list[Child], seconds: float) -> None:
        for child in children:
            child.close()
        with self._changed:
            self._changed.wait_for(lambda: all(child.ending for child in children), seconds)
        for child in children:
            child.kill()

    def leave(self) -> NoReturn:
        """The agents go first, so that they can clean up before Slurm kills them."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._close(list(self._agents.values()), _LEAVE_SECONDS)
        if self._salloc:
            self._close([self._salloc], 1)  # while it waits in the queue, it reads nothing
            with contextlib.suppress(NixlopsError):
                client.cancel(self._job_name)
        shutil.rmtree(Path.cwd(), ignore_errors=True)
        os._exit(0)


def main() -> None:
    relay = Relay(sys.argv[2], int(sys.argv[3]))
    signal.signal(signal.SIGTERM, lambda *_: relay.leave())
    try:
        relay.serve()
    finally:
        relay.leave()
