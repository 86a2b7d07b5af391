"""A fifth launcher, whose nodes, workers and figures are made up. See `in_process.py`."""

import json
import time
from collections import defaultdict

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import share
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers import registry
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.base import Launcher
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.traits import Traits
from ansible_collections.nixlops.bench.plugins.plugin_utils.workers import assignment, inspection
from ansible_collections.nixlops.bench.plugins.plugin_utils.workers.channel import Channel

from . import kv_logs, layouts
from .in_process import InProcess, ThisMachine
from .runs import ROOT
from .stored_runs import ranks_of

_INSPECTED = ROOT / "tests/fixtures/a76db35/nixlbench-retests/nodes/a/inspection.json"
_TCP = "zero-copy | tcp/eth0"


class Fleet:
    """What a test arranges, and what the workers leave."""

    def __init__(self):
        self.outcome = lambda test: {}  # the arguments of `ranks_of`, here or in `kv_logs`
        self.facts = defaultdict(dict)  # what differs from a healthy node with nixlbench
        self.errors = {}  # by node and by `inspect`, `start`, `submit`, `follow` or `close`
        self.clock = lambda node: time.time()
        self.spools = {}  # of the workers that are there

    def equip(self, standin, folders, **odd):
        """Make each node like this stand-in of `layouts`, but for the odd ones."""
        for name in "abcd":
            facts = layouts.survey(odd.get(name, standin), folders)
            self.facts[name] = facts | {"memory_bytes": 2 << 40}

    def fail_if_told(self, node, when):
        if message := self.errors.get((node, when)):
            raise NixlopsError(message)


class FakeWorker(Channel):
    spool_stays = True

    def __init__(self, task, fleet):
        super().__init__(task)
        self._fleet, self._node = fleet, task.node

    def _note(self, kind, **fields):
        spool = self._fleet.spools[self._node]
        spool.append(json.dumps({"type": kind, "seq": len(spool), **fields}))

    def _run(self, test):
        outcome = self._fleet.outcome(test)
        if "kv" in test.case["effective"]:
            ranks = kv_logs.ranks_of(test, **outcome)
        else:
            ranks = ranks_of(test, **{"protocol": _TCP, **outcome})
        own = {"node": self._node, "started": self._fleet.clock(self._node)}
        for rank, (data, record) in enumerate(ranks):
            if test.node_of(rank) == self._node:
                place = {"test": test.id, "attempt": 1, "rank": rank}
                self._note("rank", fields=own | record, **place)
                self._note("output", stream="stdout", offset=0, text=data.decode(), **place)

    def _take(self, message):
        if isinstance(message, list):
            for test in share.own_tests(assignment.of(self.task)["plan"] | {"retests": message}):
                self._run(test)
        else:
            for number, _, case, pattern, tests in share.turns(message["plan"]):
                for test in tests:
                    self._run(test)
                self._note("round", round=number, seconds=number, case=pattern or case)
        self._note("end", error=None)

    def start(self, config):
        self.task.run.update_state(self._node, {"workspace": "fake"})
        self._fleet.fail_if_told(self._node, "start")
        self._fleet.spools[self._node] = []
        self.task.run.update_state(self._node, {"working": True})

    def control(self, command, request):
        self._fleet.fail_if_told(self._node, command)
        if command == "submit":
            self._take(request)
            return ""
        lines = [*self._fleet.spools[self._node], '{"type": "state", "state": "gone"}']
        return "\n".join(lines)[request["offset"] :]

    def salvage(self):
        self.drain()

    def close(self):
        self._fleet.fail_if_told(self._node, "close")
        self._fleet.spools.pop(self._node, None)


class Fake(Launcher):
    traits = Traits(why_no_image="it is fake")
    fleet = None

    def _inspect(self, node):
        inspection.check_settings(node)
        self.fleet.fail_if_told(node.node, "inspect")
        facts = json.loads(_INSPECTED.read_text())["facts"]
        own = {"machine": node.node, "network": node.node, "claims": []}
        inspection.record(node, facts | own | self.fleet.facts[node.node])

    def inspect(self):
        self.each(lambda _: True, self._inspect)

    def provide_etcd(self):
        pass

    def channel(self, node):
        return FakeWorker(node, self.fleet)


class FakeNode(ThisMachine):
    def module(self, name, arguments):
        if name == "probe_install":  # nothing runs the probe, and this machine may lack pip
            return {"changed": True, "path": "/fake/probe"}
        return super().module(name, arguments)


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Four nodes that reach 47.5 of the expected 50 GB/s. Its `fleet` arranges otherwise."""
    monkeypatch.setitem(registry.LAUNCHERS, "fake", Fake)
    monkeypatch.setitem(registry.TRAITS, "fake", Fake.traits)
    monkeypatch.setattr(Fake, "fleet", Fleet())
    bench = InProcess(
        tmp_path,
        "abcd",
        nixlops_launcher="fake",
        nixlops_suite=[{"start_block_size": "32MiB"}],
        nixlops_expected_gb_s=50,
        nixlops_etcd_endpoint="unused",
    )
    bench.fleet, bench.connect = Fake.fleet, lambda host: FakeNode()
    return bench
