"""The worker: joins etcd, waits for its stage, and runs its node's share of the tests."""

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
from pathlib import Path
from typing import NoReturn

from .. import schedule
from ..errors import NixlopsError
from ..etcd.client import Etcd
from ..masking import Secrets
from ..workspace import Workspace
from . import layout
from .attempt import Attempt, Context
from .engines import Nixlbench, Probe
from .peers import Peers, in_background
from .spool import Spool


def _protect_node() -> None:
    """Engines inherit both: they dump no buffer-sized cores, and go first if memory runs out."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _heartbeat() -> None:
    while True:
        os.utime(layout.LOCK)
        time.sleep(layout.HEARTBEAT_SECONDS)


def _receive_stage(spool: Spool, patience: int) -> layout.Stage:
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(layout.SOCKET)  # relative, since a socket's path holds only 107 bytes
        server.listen()
        server.settimeout(patience)
        spool.write("joined")
        try:
            connection, _ = server.accept()
        except socket.timeout as error:
            raise NixlopsError(f"the worker got no tests within {patience} s") from error
    with connection, connection.makefile("rb") as stream:
        stage: layout.Stage = json.load(stream)
    return stage


def _run_stage(context: Context, plan: schedule.Plan) -> None:
    started = time.monotonic()
    for number, tests in enumerate(schedule.rounds(plan), start=1):
        for test in tests:
            if context.config["node"] not in test.nodes:
                continue
            if Attempt(context, test, 1, test.case["runtime"]).run():
                assert test.case["rerun_runtime"] is not None
                Attempt(context, test, 2, test.case["rerun_runtime"]).run()
            seconds = time.monotonic() - started
            context.spool.write("round", round=number, case=test.case["name"], seconds=seconds)


def _serve(workspace: Workspace, spool: Spool) -> None:
    config: layout.Config = json.loads(Path(layout.CONFIG).read_text())
    changed = threading.Condition()
    peers = Peers(Etcd(config["etcd"]), config, changed) if config["etcd"] else None
    stage = _receive_stage(spool, config["patience"])
    plan = stage["plan"]
    signal.alarm(config["patience"] + schedule.time_limit(plan))
    if peers:
        peers.start_listening()
    is_probe = plan["engine"] == "probe"
    engine = Probe(workspace, stage) if is_probe else Nixlbench(workspace, config, stage)
    secrets = Secrets(stage["secrets"])
    _run_stage(Context(config, workspace, spool, peers, engine, secrets, changed), plan)


def main() -> None:
    spool = Spool(Path(layout.SPOOL))

    def end(error: BaseException | None) -> NoReturn:
        # The lease is left to run out, so that peers can still read this worker's last signals.
        try:
            message = str(error) if isinstance(error, NixlopsError) else repr(error)
            spool.write("end", error=message if error else None)
        finally:
            os._exit(1 if error else 0)

    # A worker that has lost a thread can no longer vouch for its logs.
    threading.excepthook = lambda failure: end(failure.exc_value)
    with Path(layout.LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        in_background(_heartbeat)
        try:
            _protect_node()
            _serve(Workspace(Path.cwd()), spool)
        except Exception as error:
            end(error)
        end(None)
