"""The process on the login node that holds a run's job, and passes requests to its agents.

salloc and every srun read from it through a pipe, so the job cannot outlive it. It ends when it
is told to, and when the controller has been silent for too long.
"""

from __future__ import annotations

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
from . import children, client
from .ask import SOCKET
from .children import Agents, Child, News
from .texts import with_long

_LEAVE_SECONDS = 8
# The nodes finish a round together, so their replies can travel together.
_BATCH_SECONDS, _BATCH_SECONDS_A_NODE = 0.02, 0.002


class Relay:
    """Its workspace is the current folder. Every request may be repeated."""

    def __init__(self, job_name: str, idle_seconds: int) -> None:
        self._job_name = job_name
        self._idle_seconds = idle_seconds
        self._heard = time.monotonic()
        self._changed = threading.Condition()
        self._salloc: Child | None = None
        self._asked: list[str] = []
        self._withdrawn: str | None = None  # the id of an earlier job of this name
        self._agents = Agents(self._hear)
        self._branches: dict[str, str] = {}  # of the agents that have one
        self._sent: set[str] = set()
        self._replies: dict[tuple[str, str], News] = {}  # by request and agent
        self._said: dict[str, str] = {}
        self._ended: dict[str, str] = {}

    def _allocate(self, arguments: list[str]) -> None:
        """Other arguments replace a job that Slurm has not allowed."""
        with self._changed:
            if self._salloc and arguments == self._asked:
                return
            if self._salloc:
                self._release(self._salloc)
                earlier = client.job_by_name(self._job_name)
                self._withdrawn = earlier["id"] if earlier else None
            command = ["salloc", *arguments, f"--job-name={self._job_name}", "cat"]
            self._salloc, self._asked = Child(command, lambda _: None), arguments

    def _release(self, salloc: Child) -> None:
        children.end([salloc], 1)  # while it waits in the queue, it reads nothing
        with contextlib.suppress(NixlopsError):
            client.cancel(self._job_name)

    def _job(self, job_id: str | None) -> dict[str, Any]:
        refusal = self._salloc.ending if self._salloc else None  # first, or it could be too new
        job = client.job_by_id(job_id) if job_id else client.job_by_name(self._job_name)
        job = None if job and job["id"] == self._withdrawn else job
        nodes = client.host_names(job["nodes"]) if job and job["state"] == "RUNNING" else []
        return {"job": job, "nodes": nodes, "refusal": refusal}

    def _hear(self, news: News) -> None:
        name = news["agent"]
        with self._changed:
            if news["reply"]:
                self._replies[news["reply"], name] = news
            elif "said" in news:
                self._said[name] = news["said"]
            else:
                self._ended[name] = news["ended"]
            self._changed.notify_all()

    def _send(self, request: dict[str, Any]) -> None:
        if request["id"] in self._sent:
            return
        self._sent.add(request["id"])
        if request.get("branch"):
            self._branches[request["agent"]] = request["branch"]
        self._agents.send(request, self._branches.get(request["agent"]))

    def _reply(self, key: str, name: str) -> News | None:
        if (key, name) in self._replies:
            return self._replies[key, name]
        if name in self._ended:
            return {"ended": self._ended[name]}
        if (branch := self._branches.get(name, "")) in self._ended:
            return {"ended": f"it went with the {branch}: {self._ended[branch]}"}
        return None

    def _exchange(
        self, requests: list[dict[str, Any]], texts: list[str], awaited: dict[str, str], wait: float
    ) -> dict[str, Any]:
        """Replies are kept until they are no longer awaited, since SSH may lose them."""
        missing = list(awaited.items())

        def has_all() -> bool:
            while missing and self._reply(*missing[-1]):
                missing.pop()
            return not missing

        with self._changed:
            self._sent.intersection_update(awaited)
            self._replies = {ask: got for ask, got in self._replies.items() if ask[0] in awaited}
            for request in requests:
                self._send(with_long(request, texts))
            self._changed.wait_for(lambda: any(self._reply(*ask) for ask in missing), wait)
            batch = _BATCH_SECONDS + _BATCH_SECONDS_A_NODE * len(awaited)
            self._changed.wait_for(has_all, min(batch, wait))
            replies = {key: self._reply(key, name) for key, name in awaited.items()}
            return {
                "replies": {key: reply for key, reply in replies.items() if reply},
                "said": {name: self._said[name] for name in awaited.values() if name in self._said},
            }

    def _answer(self, connection: socket.socket) -> None:
        operations: dict[str, Any] = {
            "allocate": self._allocate,
            "cluster": client.cluster,
            "job": self._job,
            "gres": client.gres_of_job,
            "ping": lambda: None,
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

    def leave(self) -> NoReturn:
        """The agents go first, so that they can clean up before Slurm kills them."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._agents.end(_LEAVE_SECONDS)
        if self._salloc:
            self._release(self._salloc)
        shutil.rmtree(Path.cwd(), ignore_errors=True)
        os._exit(0)


def main() -> None:
    relay = Relay(sys.argv[2], int(sys.argv[3]))
    signal.signal(signal.SIGTERM, lambda *_: relay.leave())
    try:
        relay.serve()
    finally:
        relay.leave()
