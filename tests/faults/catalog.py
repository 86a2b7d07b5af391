"""The faults. Each takes a running trial, and returns once it has struck."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import watch

# The task with which each phase acts.
PHASES = {
    "preflight": "Inspect the nodes",
    "toolkit": "Plan the tests",
    "image": "Gather the image's inputs",
    "containers": "Start the containers or the Slurm job, and inspect the nodes from inside",
    "etcd": "Provide a healthy etcd",
    "start": "Start the workers",
    "benchmark": "Run the tests",
    "retest": "Hand the retests to the workers",
    "collect": "Choose what to retest",
    "cleanup": "Remove the workers",
    "verdict": "Give the verdict",
}
_ENDINGS = {"killed": signal.SIGKILL, "interrupted": signal.SIGINT}
_MISHAPS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}


@dataclass(frozen=True)
class Fault:
    strike: Callable
    ends_controller: bool = False
    is_harmless: bool = False  # the run must pass, with collect.yml if its controller has ended
    needs_own_etcd: bool = False
    needs_small_disk: bool = False


def _engine(signum, trial, on=None):
    """It is stopped first, so that its test is sure to be unfinished."""
    for _ in range(100):
        node = on or trial.await_test()
        engines = watch.children(trial.watch.workers[node])
        trial.send(signal.SIGSTOP, engines)
        time.sleep(0.3)
        if engines and (running := trial.watch.running(node) - trial.spoilt):
            trial.spoilt |= running
            trial.send(signum, engines)
            if signum == signal.SIGSEGV:  # a stopped process takes it only once it goes on
                trial.send(signal.SIGCONT, engines)
            return
        trial.send(signal.SIGCONT, engines)
    raise AssertionError("no engine was caught in a test")


def _worker(signum, trial):
    node = trial.await_test()
    trial.send(signum, [trial.watch.workers[node]])


def _controller(signum, phase, trial):
    if phase == "retest":  # neither one failure alone nor a killed engine is looked into
        node = trial.site.nodes[0]
        for count in (1, 2):
            trial.await_test(node, count)
            _engine(signal.SIGSEGV, trial, node)
    trial.await_task(PHASES[phase])
    if phase == "benchmark":
        trial.await_test()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(trial.playbook.pid, signum)
        try:
            trial.playbook.wait(30)
        except subprocess.TimeoutExpired:
            # ansible-core waits for ever if a fork that it has ended held its result queue's lock.
            print(f"Ansible hung in {phase}, and gets a second Ctrl-C", flush=True)
            os.killpg(trial.playbook.pid, signum)


def _etcd(trial):
    trial.await_task(PHASES["start"])
    pids = trial.site.etcd_pids(trial.token)
    assert pids
    trial.await_test()
    trial.send(signal.SIGKILL, pids)


def _partition(seconds, trial):
    trial.site.partition(trial.await_test())
    if seconds:
        time.sleep(seconds)
        trial.site.heal()


def _connections(trial):
    trial.site.drop_connections(trial.await_test())


def _disk(phase, trial):
    trial.await_task(PHASES[phase])
    if phase == "benchmark":
        trial.await_test()
    with trial.ballast.open("wb", buffering=0) as ballast, contextlib.suppress(OSError):
        while True:
            ballast.write(bytes(1 << 20))


def faults(launcher):
    found = {}
    for phase in PHASES if launcher == "kubernetes" else [p for p in PHASES if p != "containers"]:
        for how, signum in _ENDINGS.items():
            is_handed_over = phase in ("benchmark", "collect", "cleanup", "verdict")
            strike = partial(_controller, signum, phase)
            found[f"controller {how} in {phase}"] = Fault(strike, True, is_handed_over)
    for how, signum in _MISHAPS.items():
        found[f"worker {how}"] = Fault(partial(_worker, signum))
        found[f"engine {how}"] = Fault(partial(_engine, signum))
    for phase in ("start", "benchmark"):
        strike, is_handed_over = partial(_disk, phase), phase == "benchmark"
        found[f"disk full in {phase}"] = Fault(strike, True, is_handed_over, needs_small_disk=True)
    return found | {
        "etcd killed": Fault(_etcd, needs_own_etcd=True),
        "connections dropped": Fault(_connections, is_harmless=True),
        "host partitioned for 5 s": Fault(partial(_partition, 5)),
        "host partitioned for good": Fault(partial(_partition, None)),
    }
