"""Many real workers on loopback, with an engine that moves nothing, against a real etcd."""

import json
import multiprocessing.connection
import os
import re
import socket
import threading
import time
import urllib.request
from collections import Counter
from threading import Event
from unittest import mock

from ansible_collections.nixlops.bench.plugins.module_utils.contract import (
    layout,
    schedule,
    share,
    signatures,
)
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.client import plain_access
from ansible_collections.nixlops.bench.plugins.module_utils.worker import engines
from ansible_collections.nixlops.bench.plugins.module_utils.worker.gate import Gate
from ansible_collections.nixlops.bench.plugins.module_utils.worker.main import Worker
from ansible_collections.nixlops.bench.plugins.module_utils.workspace import Workspace

from . import plans
from .etcd import users_etcd

# etcd refuses anything larger, and a worker would then fail. Its default is 1.5 MiB.
MAX_REQUEST_BYTES = 8192


class NoOpEngine:
    """The two ranks of a test only meet at their port. An initiator says what it does, and when."""

    def __init__(self, set_up, on_release):
        self._set_up, self._on_release = set_up, on_release

    def _initiate(self, server, launch, rank, released, stopped):
        def say(event):
            rank.describe(**{event: time.monotonic()})

        with server, server.accept()[0]:
            if launch.is_held:
                self._set_up()
                say("held")
                rank.output("stdout", signatures.HELD)
                released.wait()
                self._on_release()
            say("began")
            say("measured")
            rank.output("stdout", '{"probe": "row"}')
            if launch.is_flow:
                stopped.wait()
            say("ended")
        rank.end(0)

    def start(self, launch, seat, rank):
        meeting, released, stopped = (launch.address, launch.port), Event(), Event()
        if seat.role == "initiator":
            arguments = (socket.create_server(meeting), launch, rank, released, stopped)
            threading.Thread(target=self._initiate, args=arguments, daemon=True).start()
            rank.output("stdout", signatures.LISTENING)
        else:
            socket.create_connection(meeting).close()
            rank.end(0)
        process = mock.Mock(release=released.set, tell=lambda _: stopped.set())
        process.kill = lambda: rank.end(137)
        return process

    def rest(self, but=()):
        pass


def _work(folder, config, stage, all_there, wave, dies, is_late):
    Workspace(folder).create()
    os.chdir(folder)
    worker, first = Worker(), threading.Lock()

    def die():
        first.acquire()  # of its rails
        worker.spool.close()
        worker.peers.send = worker.peers.post = lambda *_: Event().wait()
        worker.peers.why_gone = lambda _: None
        worker.peers.leave()  # as its lease would, some seconds later
        all_there[1].wait()
        os._exit(0)

    def work():
        worker.join(config)
        all_there[0].wait()
        opened, open_gate = Event(), Gate.open
        engine = NoOpEngine(opened.wait if is_late else lambda: None, die if dies else lambda: None)
        with (
            mock.patch.object(engines, "for_stage", return_value=engine),
            mock.patch.object(Gate, "open", lambda gate: (open_gate(gate), opened.set())),
        ):
            if wave != {"retests": []}:
                worker.measure(config, stage | {"plan": stage["plan"] | wave})
        all_there[1].wait()
        return 0

    worker.run(work)


def _load(endpoint):
    """By etcd's own metrics. A lease's renewals go by the clock, so they count apart."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    metrics, load = direct.open(f"{endpoint}/metrics").read().decode(), Counter()
    for method, count in re.findall(
        r'^grpc_server_started_total{grpc_method="(\w+)".* (\S+)', metrics, re.M
    ):
        load["renewals" if method == "LeaseKeepAlive" else "requests"] += float(count)
    for count in re.findall(r"^etcd_network_client_grpc_\w+_bytes_total (\S+)", metrics, re.M):
        load["bytes"] += float(count)
    return load


def names_of(size):
    return [f"gpu-{number:04d}" for number in range(size)]


def execute(folder, plan, endpoint, wave=None, absent=(), dying=(), idle=(), late=(), **config):
    """The plan's tests, or a wave of retests. Returns the records of all workers.

    The `absent` nodes have no worker, and the `dying` lose theirs at their first release.
    The workers of the `idle` ones are given nothing, and the `late` get ready after the start.
    """
    names = [node["name"] for node in plan["nodes"] if node["name"] not in absent]
    forks, workers = multiprocessing.get_context("fork"), []
    all_there = [forks.Barrier(len(names), timeout=600) for _ in ("start", "end")]
    config = {"token": "fleet", "port_range": None, "patience": 60} | config
    config |= {"etcd": plain_access(endpoint), "key": "secret", "claim": None}
    for number, (name, part) in enumerate(share.parts(plan, names).items()):
        # An address each, as on real nodes: on one, another could take the port that it offers.
        config["address"] = f"127.1.{number // 250}.{number % 250 + 1}"
        stage = {"plan": part, "secrets": {}}
        own = (folder / f"nixlops-{name}", config | {"node": name}, stage, all_there)
        own += ({"retests": [] if name in idle else wave} if wave else {}, name in dying)
        own += (name in late,)
        workers.append(forks.Process(target=_work, args=own, daemon=True))
        workers[-1].start()
    ended = multiprocessing.connection.wait([worker.sentinel for worker in workers])
    first = next(worker for worker in workers if worker.sentinel in ended)
    first.join()
    if first.exitcode:
        for barrier in all_there:
            barrier.abort()  # or the others would wait for the one that has failed
    for worker in workers:
        worker.join()
    spools = (path.read_text().splitlines() for path in folder.glob(f"nixlops-*/{layout.SPOOL}"))
    return [json.loads(line) for lines in spools for line in lines]


def run(folder, size, endpoint):
    """Run READ and WRITE on a sample of pairs. Returns the count of tests."""
    plan = plans.plan_for({name: plans.node(name) for name in names_of(size)}, pairs="sample")
    records = execute(folder, plan, endpoint)
    failures = {r.get("error") or str(r) for r in records if r["type"] in ("abandoned", "end")}
    assert not failures, failures
    outcomes = [record["outcomes"] for record in records if record["type"] == "round"]
    tests = sum(1 for _ in schedule.all_tests(plan))
    assert outcomes == [["ok"]] * 2 * tests
    return tests


def with_etcd(folder, work):
    """Returns what `work` makes of an endpoint, and etcd's load."""
    with users_etcd(folder, f"--max-request-bytes={MAX_REQUEST_BYTES}") as (_, settings):
        endpoint = settings["etcd_endpoint"]
        before = _load(endpoint)
        return work(endpoint), _load(endpoint) - before


def simulate(folder, size):
    """Returns the count of tests, and etcd's load."""
    return with_etcd(folder, lambda endpoint: run(folder, size, endpoint))
