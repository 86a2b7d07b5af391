"""A simulated fat tree of two tiers, which the product's own schedule and verdict work on."""

import heapq
import math
import random
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import site
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import MAX_WAVES
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.criteria import Criteria
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict.judge import (
    Brief,
    inquire,
    judge,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict.speed import References

import nixlops

from .simulation import BLOCK, EFFICIENCY, LINE_RATE, RANK

WAYS = ("send", "receive")


@dataclass(frozen=True)
class Fault:
    """`level` is what is left: of a NIC, a link, a host's bus, each uplink, or their number."""

    kind: str  # nic, link, host, flap, thin uplinks, slow leaf or lost uplinks
    node: str  # or one behind the switch
    level: float = 0.5
    side: str = "both"
    rail: int | None = None  # None for all
    peer: str | None = None

    def is_on(self, rail, way):
        return self.rail in (None, rail) and self.side in ("both", way)


def fair_shares(paths, capacity):
    """Max-min fairness: the fullest resource fixes its flows' rates first."""
    users = defaultdict(set)
    for flow, path in enumerate(paths):
        for resource in path:
            users[resource].add(flow)
    left = {resource: capacity(resource) for resource in users}
    queue = [(left[r] / len(flows), n, r) for n, (r, flows) in enumerate(users.items())]
    heapq.heapify(queue)
    shares = [0] * len(paths)
    while queue:
        share, number, resource = heapq.heappop(queue)
        if not users[resource]:
            continue
        if (now := left[resource] / len(users[resource])) > share + 1e-9:
            heapq.heappush(queue, (now, number, resource))
            continue
        for flow in list(users[resource]):
            shares[flow] = share
            for other in paths[flow]:
                users[other].discard(flow)
                left[other] -= share
    return shares


def _case(operation, rails):
    case = {"name": operation, "roles": ["initiator", "target"], "only_if": None, "skip": None}
    case["gpus"] = {"initiator": 0, "target": 0}
    return case | ({"together": [list(range(rails))]} if rails > 1 else {})


@dataclass
class FatTree:
    size: int
    on_leaf: int  # nodes
    faults: list = field(default_factory=list)
    rails: int = 1
    leaf_per_rail: bool = True  # otherwise, all NICs of a node are on one leaf
    oversubscription: float = 1
    is_hashed: bool = True  # otherwise, routing is adaptive
    labelled: float = 1  # the share of the nodes
    is_shuffled: bool = False  # the inventory
    pairing: str = "all"
    patterns: tuple = ("bisection",)
    noise: float = 0.03
    settings: dict = field(default_factory=dict)  # the criteria; the ratio is declared by default
    seed: int = 0

    def __post_init__(self):
        self._chance = random.Random(self.seed)
        self.nodes = [f"n{number}" for number in range(self.size)]
        self._group = {node: number // self.on_leaf for number, node in enumerate(self.nodes)}
        self.inventory = (
            self._chance.sample(self.nodes, self.size) if self.is_shuffled else self.nodes
        )
        self.known = set(self._chance.sample(self.nodes, round(self.labelled * self.size)))
        self.all_rails = range(self.rails) if self.rails > 1 else [None]
        ports = self.on_leaf * (1 if self.leaf_per_rail else self.rails)
        self._uplinks = math.ceil(ports / self.oversubscription)
        self._flapping = [fault for fault in self.faults if fault.kind == "flap"]
        self.exact = {}  # each first test's and flow's share, by its id, without noise

    def leaf(self, node, rail):
        return f"leaf{self._group[node]}" + (f"r{rail}" if self.leaf_per_rail and rail else "")

    def behind(self, node):
        return {other for other in self.nodes if self._group[other] == self._group[node]}

    def _at_leaf(self, fault):
        rails = self.all_rails if fault.rail is None else [fault.rail]
        ways = (way for way in WAYS if fault.side in ("both", way))
        return {(self.leaf(fault.node, rail), way) for way in ways for rail in rails}

    @cached_property
    def _levels(self):
        """What the faults leave, by their kind and place."""
        levels = {}
        for fault in self.faults:
            ports = [(rail, w) for rail in self.all_rails for w in WAYS if fault.is_on(rail, w)]
            if fault.kind == "link":
                ends = {"send": (fault.node, fault.peer), "receive": (fault.peer, fault.node)}
                places = [("link", *ends[way], rail) for rail, way in ports]
            elif fault.kind in ("nic", "slow leaf"):
                nodes = [fault.node] if fault.kind == "nic" else self.behind(fault.node)
                places = [("nic", node, *port) for node in nodes for port in ports]
            elif fault.kind == "host":
                places = [("host", fault.node, way) for _, way in ports]
            else:
                places = [(fault.kind, *place) for place in self._at_leaf(fault)]
            for place in places:
                levels[place] = min(levels.get(place, 1), fault.level)
        return levels

    def _count(self, leaf, way):
        return max(1, round(self._uplinks * self._levels.get(("lost uplinks", leaf, way), 1)))

    def _capacity(self, resource):
        if resource[0] == "uplink":
            _, leaf, way, _ = resource
            level = self._levels.get(("thin uplinks", leaf, way), 1)
            return level * (1 if self.is_hashed else self._count(leaf, way))
        return self._levels.get(resource, 1) * (self.rails if resource[0] == "host" else 1)

    def _path(self, sender, receiver, rail):
        path = [("nic", sender, rail, "send"), ("nic", receiver, rail, "receive")]
        rare = [
            ("link", sender, receiver, rail),
            ("host", sender, "send"),
            ("host", receiver, "receive"),
        ]
        leaves = (self.leaf(sender, rail), self.leaf(receiver, rail))
        if leaves[0] != leaves[1]:
            key = random.Random(zlib.crc32(f"{self.seed} {sender} {receiver} {rail}".encode()))
            spine = key.randrange(1 << 30) * self.is_hashed
            for leaf, way in zip(leaves, WAYS, strict=True):
                path.append(("uplink", leaf, way, spine % self._count(leaf, way)))
                # Even where it is spread over all uplinks, a flow gets no more than one's rate.
                if ("thin uplinks", leaf, way) in self._levels:
                    self._levels[own := ("flow", sender, receiver, rail, way)] = self._levels[
                        "thin uplinks", leaf, way
                    ]
                    path.append(own)
        return path + [resource for resource in rare if resource in self._levels]

    def _result(self, planned, share):
        name = planned.case["name"]
        test = nixlops.TestResult(planned.id, "pass", 1, planned.initiator, planned.target, "UCX")
        test.op_type, test.case, test.rail = name, name, planned.rail
        test.round, test.rails_at_once = planned.round, planned.rails_at_once
        port = f"mlx5_{planned.rail or 0}:1"
        test.devices = {"initiator": port, "target": port}
        if not planned.is_retest:
            self.exact[planned.id] = share
        gb_s = share * EFFICIENCY * self._chance.gauss(1, self.noise) * LINE_RATE
        test.rows = [nixlops.Row(BLOCK, 1, gb_s)]
        if not share:
            test.status, test.rows, test.ranks, test.reasons = "failed", [], [RANK], ["exited 1"]
        for fault in self._flapping:
            if fault.node in planned.nodes and fault.rail in (None, planned.rail):
                test.counters[fault.node] = {port: {"link_downed": 1}}
                self._flapping.remove(fault)
        return test

    def _measure(self, rounds):
        for tests in rounds:
            flows = (t.nodes[:: -1 if t.case["name"] == "READ" else 1] for t in tests)
            paths = [self._path(*ends, t.rail) for ends, t in zip(flows, tests, strict=True)]
            yield from map(self._result, tests, fair_shares(paths, self._capacity))

    def plan(self):
        nodes = [{"name": name, "gpus": 0} for name in self.inventory]
        for node in nodes:
            node |= {"rails": [{}] * self.rails} if self.rails > 1 else {}
            if node["name"] in self.known:
                node["switches"] = [self.leaf(node["name"], rail) for rail in self.all_rails]
        seats = sorted(
            self.inventory, key=lambda n: self._group[n] if n in self.known else math.inf
        )
        cases = [_case(operation, self.rails) for operation in ("READ", "WRITE")]
        load = {"case": cases[1], "patterns": list(self.patterns), "nodes": seats}
        return {"nodes": nodes, "pairs": self.pairing, "cases": cases, "seats": seats, "load": load}

    def run(self):
        plan = self.plan()
        results = nixlops.Results("simulated", "error", "probe", [], [], [])
        results.nodes = {name: {} for name in self.inventory}
        results.switches = {n["name"]: n["switches"] for n in plan["nodes"] if "switches" in n}
        results.tests += self._measure(schedule.rounds(plan))
        for flows in schedule.load_rounds(plan):
            load = results.load.setdefault(flows[0].pattern, nixlops.Load([]))
            load.flows += self._measure([flows])
        criteria = Criteria.of({"oversubscription": self.oversubscription, **self.settings})
        references = References(criteria, {None: LINE_RATE})
        brief = Brief(references, can_retest=criteria.retests > 0, site=site.of_plan(plan, ()))
        self.waves = 0
        while self.waves < MAX_WAVES and (
            wave := inquire(results, brief)[0].next_wave(self._group)
        ):
            self.waves += 1
            results.retests += self._measure(schedule.rounds(plan | {"retests": wave}))
        judge(results, brief)
        return results
