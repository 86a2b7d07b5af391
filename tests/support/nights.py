"""Made-up nights of a fleet, with the noise that a real one may have, and with declines."""

import json
import math
import random
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from ansible_collections.nixlops.bench.plugins.plugin_utils.model import history as model
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Results
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import as_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_pieces
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict import declines

from .made_up import CASES, CRITERIA, RATE, transfer

FIRST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=UTC)
WAYS = ("send", "receive")


def write_results(folder, results):
    write_pieces(folder / "results.json", as_json(results))


@dataclass(frozen=True)
class Loss:
    """Of these nodes, or of all: `step` at once, and `drift` more each night."""

    nodes: tuple = ()
    rail: int | None = None
    way: str | None = None
    since: int = 0
    until: float = math.inf
    drift: float = 0
    step: float = 0
    op: str | None = None

    def left(self, night, node, rail, way, op):
        is_on = node in (self.nodes or [node]) and self.since <= night < self.until
        if (
            is_on
            and self.rail in (None, rail)
            and self.way in (None, way)
            and self.op in (None, op)
        ):
            return 1 - self.step - self.drift * (night - self.since)
        return 1


@dataclass
class Nights:
    size: int = 64
    rails: int = 8
    count: int = 30
    losses: list = field(default_factory=list)
    upgrades: list = field(default_factory=list)  # night, what, version, and nodes or () for all
    noise: float = 0.01  # of each figure
    weather: float = 0.005  # of the fleet, and of each node; half of it lasts to the next night
    dips: float = 0.02  # the share of the figures that lose 5 to 40% for one night
    peers: int = 2
    seed: int = 0

    def __post_init__(self):
        self.nodes = [f"gpu-{number}" for number in range(self.size)]

    def versions(self, night):
        found = {node: {"driver": "570.86", "NIC firmware": "28.43"} for node in self.nodes}
        for since, what, version, nodes in self.upgrades:
            for node in (nodes or self.nodes) if night >= since else ():
                found[node][what] = version
        return found

    def shares(self):
        """For each night, what each side of each rail can do in each operation."""
        chance = random.Random(self.seed)
        sides = [
            (node, rail, way, op)
            for node in self.nodes
            for rail in range(self.rails)
            for way in WAYS
            for op in CASES
        ]
        own = {side: chance.gauss(0.95, 0.005) for side in sides}
        weather = {name: chance.gauss(0, self.weather) for name in (None, *self.nodes)}
        for night in range(self.count):
            for name, last in weather.items():
                weather[name] = last / 2 + chance.gauss(0, self.weather * math.sqrt(0.75))
            shares = {}
            for side in sides:
                share = own[side] * chance.gauss(1 + weather[None] + weather[side[0]], self.noise)
                share *= chance.uniform(0.6, 0.95) if chance.random() < self.dips else 1
                shares[side] = share * math.prod(loss.left(night, *side) for loss in self.losses)
            yield shares

    def history(self):
        """Without any file, for many trials."""
        figures = defaultdict(list)
        for shares in self.shares():
            for (node, rail, way, op), share in shares.items():
                figures[node, str(rail), way, op].append(share * RATE)
        runs = [model.PastRun(name(n), _created(n), "pass") for n in range(self.count)]
        found = model.History(runs, {})
        found.trends = [model.Trend(*key, own) for key, own in figures.items()]
        found.changes = [
            model.VersionChange(name(night), what, "old", version, list(nodes or self.nodes))
            for night, what, version, nodes in self.upgrades
        ]
        declines.judge(found)
        return found

    def results(self):
        """A test reaches what the slower of its two ends can do."""
        for night, shares in enumerate(self.shares()):
            tests = []
            for node, rail, way, op in shares:
                for step in range(1, self.peers + 1) if way == "send" else ():
                    step *= -1 if op == "READ" else 1
                    peer = self.nodes[(self.nodes.index(node) + step) % self.size]
                    share = min(shares[node, rail, way, op], shares[peer, rail, "receive", op])
                    tests.append(transfer(node, peer, rail, share, op))
            results = Results(name(night), "pass", "nixlbench", tests, [], [], criteria=CRITERIA)
            results.cases = {case: {"op_type": op} for op, case in CASES.items()}
            results.nodes = self.versions(night)
            yield results

    def store(self, folder, write=write_results):
        for night, results in enumerate(self.results()):
            write(folder / results.run_id, results)
            open_run(folder / results.run_id, night, nodes=self.nodes)
        return folder


def name(night):
    return f"night-{night:02}"


def _created(night):
    return (FIRST_NIGHT + timedelta(night)).isoformat()


def open_run(folder, night, **more):
    created = _created(night)
    info = {"format": 1, "run_id": folder.name, "created": created, "settings": {}, "nodes": []}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_text(json.dumps(info | {"launched": True, "retested": True} | more))


def named(history):
    return [(d.scope, d.shape, d.nodes, d.rails, d.side) for d in history.declines]


def troubled(**more):
    """64 nodes: a rail and a node drift, a firmware costs six nodes 5%, and a driver nothing."""
    flashed = tuple(f"gpu-{number}" for number in range(16, 64, 8))
    losses = [
        Loss(("gpu-5",), rail=3, way="send", drift=0.003),
        Loss(("gpu-43",), since=12, drift=0.004),
        Loss(flashed, since=20, step=0.05),
    ]
    upgrades = [(8, "driver", "575.51", ()), (20, "NIC firmware", "28.44", flashed)]
    return Nights(losses=losses, upgrades=upgrades, **more)
