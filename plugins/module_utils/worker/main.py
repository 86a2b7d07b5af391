"""The worker: joins etcd, runs its node's share of the tests, and stays for retests."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ..contract import layout, schedule
from ..contract.masking import Secrets
from ..errors import NixlopsError
from ..etcd.client import Etcd, EtcdError
from ..facts import claims
from ..workspace import Workspace
from . import engines
from .context import Context
from .peers import Peers, in_background
from .rounds import Rounds
from .spool import Spool

_RELEASED = "released"  # the topic on which the first workers that are followed say so
_GLANCE_SECONDS = 0.05


def _protect_node() -> None:
    """Engines inherit both: they dump no buffer-sized cores, and go first if memory runs out."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _heartbeat() -> None:
    while True:
        os.utime(layout.LOCK)
        time.sleep(layout.HEARTBEAT_SECONDS)


class Worker:
    """Its workspace is the current folder."""

    def __init__(self, listener: Callable[[str], None] | None = None) -> None:
        self.workspace = Workspace(Path.cwd())
        self.spool = Spool(Path(layout.SPOOL), listener)
        self.peers: Peers | None = None
        self._changed = threading.Condition()
        self.is_idle = False  # it has finished all that it was given
        self._claim: socket.socket | None = None

    def receive(self, patience: int | None, record: str, **fields: Any) -> Any:
        """Announce with a record that the worker listens, and return the controller's message."""
        with socket.socket(socket.AF_UNIX) as server:
            Path(layout.SOCKET).unlink(missing_ok=True)
            server.bind(layout.SOCKET)  # relative, since a socket's path holds only 107 bytes
            server.listen()
            server.settimeout(patience)
            self.spool.write(record, **fields)
            try:
                connection, _ = server.accept()
            except socket.timeout as error:
                raise NixlopsError(f"the worker got no tests within {patience} s") from error
        with connection, connection.makefile("rb") as stream:
            return json.load(stream)

    def join(self, config: layout.Config, patience: float = 0) -> None:
        if config["claim"]:
            self._claim = claims.take(config["claim"], config["finished"])
        deadline = time.monotonic() + patience
        while config["etcd"] and not self.peers:
            try:
                self.peers = Peers(Etcd(config["etcd"]), config, self._changed)
            except EtcdError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.2)
        if self.peers and self._claim:  # cut off, it meets no peer again, and is in nobody's way
            self.peers.on_loss = self._claim.close

    def measure(self, config: layout.Config, stage: layout.Stage, await_peers: int = 0) -> None:
        plan, workspace = stage["plan"], self.workspace
        signal.alarm(await_peers + config["patience"] + schedule.time_limit(plan))
        if self.peers:
            self.peers.allow_to_join(await_peers)
        engine = engines.for_stage(workspace, config, stage)
        secrets = Secrets(stage["secrets"])
        rails = plan["nodes"][0].get("rails", [])
        rounds = Rounds(
            Context(
                config, workspace, self.spool, self.peers, engine, secrets, self._changed, rails
            )
        )
        (rounds.retest if "retests" in plan else rounds.measure)(plan)
        engine.rest()
        if self.peers:
            self.peers.flush()

    def _await_release(self, peers: Peers, patience: int) -> None:
        """The controller follows only a few workers at a time, and those tell the others."""
        deadline = time.monotonic() + patience
        with peers.following(_RELEASED) as board:
            while Path(layout.HELD).exists():
                with self._changed:
                    if self._changed.wait_for(lambda: board.values or peers.lost, _GLANCE_SECONDS):
                        return
                if time.monotonic() > deadline:
                    raise NixlopsError(f"the worker was not told to begin within {patience} s")
        peers.post(_RELEASED)

    def serve(self, config: layout.Config) -> None:
        """Measure, and then run each wave of retests, until the controller sends none."""
        Path(layout.HELD).touch()
        stage: layout.Stage = self.receive(config["patience"], "joined")
        if stage["is_held"] and self.peers:
            self._await_release(self.peers, config["patience"])
        while True:
            self.measure(config, stage)
            self.is_idle = True
            retests = self.receive(None, "end", error=None)
            if retests is None:
                return
            self.is_idle = False
            stage["plan"]["retests"] = retests

    def _fail(self, error: BaseException | None) -> NoReturn:
        try:
            message = str(error) if isinstance(error, NixlopsError) else repr(error)
            self.spool.write("end", error=message)
        finally:
            os._exit(1)

    def run(self, work: Callable[[], int]) -> NoReturn:
        """Exit with the status that `work` returns, which must have written the `end` record.

        The lease is left to run out, so that peers can still read this worker's last signals.
        """
        # A worker that has lost a thread can no longer vouch for its logs.
        threading.excepthook = lambda failure: self._fail(failure.exc_value)
        with Path(layout.LOCK).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            in_background(_heartbeat)
            try:
                _protect_node()
                os._exit(work())
            except Exception as error:
                self._fail(error)


def main() -> None:
    worker = Worker()

    def work() -> int:
        config: layout.Config = json.loads(Path(layout.CONFIG).read_text())
        worker.join(config)
        worker.serve(config)
        return 0

    worker.run(work)
