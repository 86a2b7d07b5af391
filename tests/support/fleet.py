"""Many real workers on loopback, with an engine that moves nothing, against a real etcd."""

import json
import multiprocessing.connection
import os
import re
import socket
import threading
import urllib.request
from collections import Counter
from unittest import mock

from ansible_collections.nixlops.bench.plugins.module_utils.contract import (
    layout,
    schedule,
    share,
    signatures,
)
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.client import plain_access
from ansible_collections.nixlops.bench.plugins.module_utils.worker import engines
from ansible_collections.nixlops.bench.plugins.module_utils.worker.main import Worker
from ansible_collections.nixlops.bench.plugins.module_utils.workspace import Workspace

from . import plans
from .etcd import users_etcd

# etcd refuses anything larger, and a worker would then fail. Its default is 1.5 MiB.
MAX_REQUEST_BYTES = 1024


class NoOpEngine:
    """The two ranks of a test only meet at their port."""

    def start(self, launch, role, rank):
        meeting = (launch.address, launch.port)

        def serve(server):
            with server:
                server.accept()[0].close()
            rank.end(0)

        if role == "initiator":
            threading.Thread(target=serve, args=(socket.create_server(meeting),)).start()
            rank.output("stdout", signatures.LISTENING)
        else:
            socket.create_connection(meeting).close()
            rank.end(0)
        return mock.Mock()

    def rest(self, but=()):
        pass


def _work(folder, config, stage, all_there):
    Workspace(folder).create()
    os.chdir(folder)
    worker = Worker()

    def work():
        worker.join(config)
        all_there.wait()
        with mock.patch.object(engines, "for_stage", return_value=NoOpEngine()):
            worker.measure(config, stage)
        all_there.wait()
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


def run(folder, size, endpoint):
    """Run READ and WRITE on a sample of pairs. Returns the count of tests."""
    names = [f"gpu-{number:04d}" for number in range(size)]
    plan = plans.plan_for({name: plans.node(name) for name in names}, pairs="sample")
    forks, workers = multiprocessing.get_context("fork"), []
    all_there = forks.Barrier(size, timeout=600)
    config = {"token": "fleet", "port_range": None, "patience": 60}
    config |= {"etcd": plain_access(endpoint), "key": "secret", "claim": None}
    for number, (name, part) in enumerate(share.parts(plan, names).items()):
        # An address each, as on real nodes: on one, another could take the port that it offers.
        config["address"] = f"127.1.{number // 250}.{number % 250 + 1}"
        stage = {"plan": part, "secrets": {}}
        own = (folder / f"nixlops-{name}", config | {"node": name}, stage, all_there)
        workers.append(forks.Process(target=_work, args=own, daemon=True))
        workers[-1].start()
    ended = multiprocessing.connection.wait([worker.sentinel for worker in workers])
    first = next(worker for worker in workers if worker.sentinel in ended)
    first.join()
    if first.exitcode:
        all_there.abort()  # or the others would wait for the one that has failed
    for worker in workers:
        worker.join()
    spools = (path.read_text().splitlines() for path in folder.glob(f"nixlops-*/{layout.SPOOL}"))
    records = [json.loads(line) for lines in spools for line in lines]
    failures = {r.get("error") or str(r) for r in records if r["type"] in ("abandoned", "end")}
    assert not failures, failures
    outcomes = [record["outcomes"] for record in records if record["type"] == "round"]
    tests = sum(1 for _ in schedule.all_tests(plan))
    assert outcomes == [["ok"]] * 2 * tests
    return tests


def simulate(folder, size):
    """Returns the count of tests, and etcd's load."""
    with users_etcd(folder, f"--max-request-bytes={MAX_REQUEST_BYTES}") as (_, settings):
        endpoint = settings["etcd_endpoint"]
        before = _load(endpoint)
        return run(folder, size, endpoint), _load(endpoint) - before
