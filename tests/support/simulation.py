"""Simulated clusters with known faults, judged by the product's own verdict."""

import math
import random
from collections import Counter
from dataclasses import dataclass, field, replace

from ansible_collections.nixlops.bench.plugins.module_utils.contract.pairing import pair_rounds
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import MAX_WAVES
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.criteria import Criteria
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict.inquiry import Site
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict.judge import (
    Brief,
    inquire,
    judge,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict.speed import References

import nixlops

LINE_RATE, EFFICIENCY, BLOCK = 50, 0.95, 64 << 20
RANK = nixlops.RankResult(None, None, 1, [], [])


@dataclass(frozen=True)
class Fault:
    """Holds down to `level` every transfer that matches all that it names. Level 0 fails them."""

    level: float
    node: str | None = None
    side: str = "both"
    link: tuple = ()  # from, to; both ways if the side is "both"
    rail: int | None = None

    def hits(self, sender, receiver, rail):
        if self.rail not in (None, rail):
            return False
        if self.link:
            return (
                self.link in [(sender, receiver), (receiver, sender)][: 1 + (self.side == "both")]
            )
        ends = {"send": [sender], "receive": [receiver], "both": [sender, receiver]}[self.side]
        return self.node is None or self.node in ends

    def is_named_by(self, finding):
        if self.rail is not None and self.rail not in finding.rails:
            return False
        if self.link:
            return finding.kind == "link" and set(finding.nodes) == set(self.link)
        if self.node:
            sides = (self.side, "both")
            return (
                finding.kind in ("node", "rail")
                and finding.nodes == [self.node]
                and finding.side in sides
            )
        return finding.kind in ("cluster", "rail") and not finding.nodes


@dataclass
class Cluster:
    size: int
    faults: list = field(default_factory=list)
    pairing: str | list = "all"
    rails: tuple = (None,)
    rate_is_known: bool = True
    noise: float = 0.03  # the standard deviation of each figure
    crowding: float = 1  # what is left of a figure beside other tests
    passing_faults: list = field(default_factory=list)  # gone by the time of the retests
    criteria: Criteria = field(default_factory=lambda: Criteria.of({}))
    seed: int = 0

    @property
    def nodes(self):
        return [f"n{number}" for number in range(self.size)]

    def level(self, *transfer, without=None):
        hitting = (f.level for f in self.faults if f is not without and f.hits(*transfer))
        return min(hitting, default=1)

    def _measure(self, chance, operation, initiator, target, rail, is_first=False):
        flow = (target, initiator) if operation == "READ" else (initiator, target)
        passing = (fault.level for fault in self.passing_faults if fault.hits(*flow, rail))
        crowding = math.prod(passing, start=self.crowding) if is_first else 1
        share = EFFICIENCY * self.level(*flow, rail) * crowding * chance.gauss(1, self.noise)
        return operation, initiator, target, rail, [nixlops.Row(BLOCK, 1, share * LINE_RATE)]

    @staticmethod
    def _test(operation, initiator, target, rail, rows):
        test = nixlops.TestResult(f"{operation}+{initiator}+{target}", "pass", 1, initiator, target)
        test.backend, test.op_type, test.case, test.rail = "UCX", operation, operation, rail
        test.rows = rows
        if not rows[0].bandwidth_gb_s:
            test.status, test.rows, test.ranks, test.reasons = "failed", [], [RANK], ["exited 1"]
        return test

    def run(self):
        chance, nodes = random.Random(self.seed), self.nodes
        pairs = [pair for pairs in pair_rounds(nodes, self.pairing) for pair in pairs]
        tests = [
            self._test(*self._measure(chance, operation, *pair, rail, is_first=True))
            for operation in ("READ", "WRITE")
            for rail in self.rails
            for pair in pairs
        ]
        references = References(self.criteria, {None: LINE_RATE} if self.rate_is_known else {})
        brief = Brief(references, can_retest=self.criteria.retests > 0, site=Site(lambda _: nodes))
        results = nixlops.Results("simulated", "error", "probe", tests, [], [])
        for _ in range(MAX_WAVES):
            wave = inquire(results, brief)[0].next_wave(set(nodes))
            if not wave:
                break
            for retest in wave:
                what = (retest[key] for key in ("case", "initiator", "target", "rail"))
                results.retests.append(self._test(*self._measure(chance, *what)))
        judge(results, brief)
        return results

    def is_identifiable(self, fault):
        """Whether exact figures of all pairs show the fault, and fit no fault of another kind."""
        transfers = [
            (a, b, r) for r in self.rails for a in self.nodes for b in self.nodes if a != b
        ]
        hit = [transfer for transfer in transfers if fault.hits(*transfer)]
        shown = [t for t in hit if fault.level <= 0.75 * self.level(*t, without=fault) > 0]
        if not shown:
            return False
        rivals = [Fault(fault.level, rail=fault.rail), Fault(fault.level, link=shown[0][:2])]
        rivals += [
            Fault(fault.level, n, side, rail=fault.rail)
            for n in shown[0][:2]
            for side in ("send", "receive", "both")
        ]
        rivals = [r for r in rivals if (r.node, set(r.link)) != (fault.node, set(fault.link))]
        return not any(
            all(rival.hits(*t) for t in shown)
            and all(
                self.level(*t) <= fault.level
                for t in transfers
                if rival.hits(*t) and (not rival.link or t in shown)
            )
            for rival in rivals
        )


def _random_fault(chance, cluster):
    level = chance.choice([0.75, chance.uniform(0.05, 0.75), chance.uniform(0.05, 0.75), 0])
    node, other = chance.sample(cluster.nodes, 2)
    rail = chance.choice([None, *cluster.rails])
    kind = chance.choices(["node", "link", "all"], [12, 7, 1])[0]
    if kind == "node":
        return Fault(level, node, chance.choice(["send", "receive", "both"]), rail=rail)
    if kind == "link":
        return Fault(level, side=chance.choice(["send", "both"]), link=(node, other), rail=rail)
    # Without a rate, nothing can tell a cluster that is slow everywhere.
    cluster.rate_is_known |= rail is None or len(cluster.faults) > 0
    return Fault(level, rail=rail)


def random_cluster(seed, largest=128):
    """Small sizes, which are the hard ones, are drawn more often."""
    chance = random.Random(seed)
    cluster = Cluster(
        size=round(math.exp(chance.uniform(math.log(4), math.log(largest)))),
        pairing=chance.choice(["all", "all", "sample:4"]),
        rails=chance.choice([(None,), (None,), (0, 1)]),
        rate_is_known=chance.random() < 0.75,
        seed=seed,
    )
    for _ in range(chance.choice([0, 1, 1, 2, 2, 3, 3])):
        cluster.faults.append(_random_fault(chance, cluster))
    return cluster


def noisy_healthy_cluster(seed, largest=128):
    return replace(random_cluster(seed, largest), faults=[], noise=0.05)


def score(cluster):
    results = cluster.run()
    measured = {(*test.flow, test.rail) for test in results.tests}
    # A sample cannot see a link that it does not test.
    faults = [fault for fault in cluster.faults if any(fault.hits(*t) for t in measured)]
    identifiable = list(filter(cluster.is_identifiable, faults))
    culprits = [f for f in results.findings if f.kind not in ("inconclusive", "diagnosis")]
    return Counter(
        clusters=1,
        faults=len(faults),
        identifiable=len(identifiable),
        named=sum(any(map(fault.is_named_by, culprits)) for fault in identifiable),
        healthy_nodes_blamed=len(set(results.bad_nodes) - {f.node for f in cluster.faults}),
        false_passes=(bool(faults) or not cluster.rate_is_known) and results.passed,
        false_failures=not faults
        and results.status != ("pass" if cluster.rate_is_known else "error"),
        other_links_named=sum(
            finding.kind == "link" and all(set(f.link) != set(finding.nodes) for f in faults)
            for finding in culprits
        ),
        inconclusive=any(finding.kind == "inconclusive" for finding in results.findings),
        retests=len(results.retests),
    )
