"""The worker as a container's first process. It inspects its image before it gets any tests."""

from __future__ import annotations

import json
import os
import signal
from pathlib import Path

from ..contract import layout
from ..facts.node import NodeFacts, gather
from ..workspace import Workspace
from . import alone, pod
from .main import Worker
from .peers import in_background

# A new Service takes a moment to reach every node.
_ETCD_SECONDS = 15


def _keep_to_own_gpus() -> None:
    """A privileged container sees the GPUs of other pods too."""
    given = os.environ.get("NVIDIA_VISIBLE_DEVICES", "")
    if given.startswith(("GPU-", "MIG-")):
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", given)


def _leave(worker: Worker) -> None:
    worker.workspace.stop_processes()
    worker.workspace.remove_scratch()
    if worker.peers:
        worker.peers.leave()


def _end_on_signals(worker: Worker) -> None:
    """A container's first process gets only the signals that it handles."""

    def end(signum: int) -> None:
        worker.spool.close()  # first: a test that is cut short here has not failed by itself
        _leave(worker)
        os._exit(0 if worker.is_idle else 128 + signum)

    for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
        signal.signal(signum, lambda received, _: in_background(lambda: end(received)))


def _inspect(start: layout.Start) -> NodeFacts:
    address = start["request"]["address"] or os.environ.get(layout.POD_ADDRESS)
    return gather({**start["request"], "address": address})


def main() -> None:
    start: layout.Start = json.loads(os.environ.pop(layout.START))
    workspace = Workspace(layout.container_folder(start["token"]))
    workspace.create()
    os.chdir(workspace.path)
    Path(layout.BUNDLE).symlink_to(Path(layout.CODE_DIR, layout.BUNDLE))
    _keep_to_own_gpus()
    report = alone.Report(start["node"])
    worker = Worker(report.read if start["alone"] else lambda line: print(line, flush=True))
    _end_on_signals(worker)

    def work() -> int:
        pod.prepare()
        if start["alone"]:
            return alone.run(worker, report, start, _inspect(start))
        config: layout.Config = worker.receive(start["patience"], "facts", facts=_inspect(start))
        worker.join(config, _ETCD_SECONDS)
        # The spool ends with the container, which stays until the controller dismisses it.
        worker.serve(config)
        _leave(worker)
        return 0

    worker.run(work)
