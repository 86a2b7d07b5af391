"""Random fat trees with mixed faults, and how well the verdict does on each."""

import math
import random
from collections import Counter
from dataclasses import replace
from statistics import fmean

from .fat_tree import FatTree, Fault

_KINDS = {
    "nic": 8,
    "link": 3,
    "host": 2,
    "flap": 2,
    "thin uplinks": 5,
    "slow leaf": 3,
    "lost uplinks": 3,
}
_OF_SWITCHES = ("thin uplinks", "slow leaf", "lost uplinks")
_MOST_PORTS = 2048


def healthy_tree(seed, largest=512):
    """Small sizes, which are the hard ones, are drawn more often."""
    chance = random.Random(seed)
    size = round(math.exp(chance.uniform(math.log(8), math.log(largest))))
    on_leaf = chance.choice([count for count in (4, 8, 16, 32) if 2 * count <= size])
    size -= size % on_leaf if size % on_leaf < 4 else 0
    rails = chance.choice([count for count in (1, 1, 2, 4, 8) if count * size <= _MOST_PORTS])
    pairings = ["sample:2", "sample:4", *["all"] * 2 * (size**2 * rails <= 64**2)]
    return FatTree(
        size,
        on_leaf,
        rails=rails,
        leaf_per_rail=chance.random() < 0.7,
        oversubscription=chance.choice([1, 1, 1, 2, 3]),
        is_hashed=chance.random() < 0.85,
        labelled=chance.choice([1, 1, 0, 0, 0.5]),
        is_shuffled=chance.random() < 0.3,
        pairing=chance.choice(pairings),
        patterns=chance.choice([("bisection",), ("bisection",), ("duplex", "incast", "bisection")]),
        seed=seed,
    )


def _fault(chance, tree, node):
    kinds = [kind for kind in _KINDS if kind != "host" or tree.rails > 1]
    [kind] = chance.choices(kinds, [_KINDS[kind] for kind in kinds])
    level = chance.choice([0.75, chance.uniform(0.05, 0.75), chance.uniform(0.05, 0.75)])
    if kind == "lost uplinks":
        level = chance.choice([0.125, 0.25, 0.5])
    elif kind == "host":
        level = max(level, 1 / tree.rails)  # or one rail alone would be slow
    elif kind in ("nic", "link") and chance.random() < 0.15:
        level = 0
    is_one_rail = tree.rails > 1 and kind != "host" and (kind == "flap" or chance.random() < 0.6)
    is_one_rail &= tree.leaf_per_rail or kind not in _OF_SWITCHES
    side = "both" if kind == "slow leaf" else chance.choice(["send", "receive", "both", "both"])
    peer = chance.choice([other for other in tree.nodes if other != node])
    return Fault(
        kind, node, level, side, chance.randrange(tree.rails) if is_one_rail else None, peer
    )


def random_tree(seed, largest=512):
    tree, chance = healthy_tree(seed, largest), random.Random(f"faults {seed}")
    nodes = chance.sample(tree.nodes, chance.choice([1, 1, 1, 2, 2, 3]))
    return replace(tree, faults=[_fault(chance, tree, node) for node in nodes])


def _shares_rail(fault, other):
    return None in (fault.rail, other.rail) or fault.rail == other.rail


def _is_masked(tree, fault):
    """By a second fault on its leaf, or one that leaves no two healthy leaves to compare with."""
    others = [f for f in tree.faults if f is not fault and _shares_rail(fault, f)]
    broad = [f for f in others if f.kind in _OF_SWITCHES]
    places = {fault.node, fault.peer} if fault.kind == "link" else {fault.node}
    if fault.kind == "flap":
        return False
    if any(
        f.kind != "thin uplinks" or fault.kind != "nic"
        for f in broad
        if places & tree.behind(f.node)
    ):
        return True
    alike = (f for f in broad if f.kind == "slow leaf" and 0.7 < fault.level / f.level < 1 / 0.7)
    if fault.kind == "nic" and fault.node not in tree.known and any(alike):
        return True
    if fault.kind == "link" and any(f.node in places and f.kind != "flap" for f in others):
        return True
    healthy = set(tree.nodes).difference(*(tree.behind(f.node) for f in (fault, *broad)))
    return bool(broad) and fault.kind in _OF_SWITCHES and len(healthy) <= tree.on_leaf


def _link_shows(tree, fault, results):
    """It was tested, and is slower than any flow that has only collided or cannot collide."""
    ends = {fault.node, fault.peer}
    ways = {"send": fault.node, "receive": fault.peer}
    own = [
        test
        for test in results.tests
        if set(test.nodes) == ends
        and fault.rail in (None, test.rail)
        and ways.get(fault.side, test.flow[0]) == test.flow[0]
    ]
    faulty = {node for f in tree.faults if f.kind != "link" for node in [f.node]} | ends
    others = (tree.exact[test.id] for test in results.tests if faulty.isdisjoint(test.nodes))
    is_on_leaf = any(map(results.stays_on_leaf, own))
    return bool(own) and (is_on_leaf or fault.level < 0.85 * min(others))


def _loss_shows(tree, fault, results):
    """Its leaf is known and carries under half of what two others do; or all is under the floor."""
    load, behind = results.load["bisection"], tree.behind(fault.node)
    flows = [f for f in load.flows if tree.leaf(f.initiator, f.rail) != tree.leaf(f.target, f.rail)]
    places = {"send": [0], "receive": [1], "both": [0, 1]}[fault.side]
    own = [
        tree.exact[flow.id]
        for flow in flows
        if fault.rail in (None, flow.rail) and any(flow.nodes[n] in behind for n in places)
    ]
    others = [tree.exact[flow.id] for flow in flows if behind.isdisjoint(flow.nodes)]
    has_peers = tree.labelled == 1 and tree.size >= 4 * tree.on_leaf
    if has_peers and len(behind) == tree.on_leaf and fmean(own) < 0.5 * fmean(others):
        return True
    return len(tree.faults) == 1 and fmean(tree.exact[f.id] for f in load.flows) < 0.95 * load.floor


def is_identifiable(tree, fault, results):
    if _is_masked(tree, fault):
        return False
    if fault.kind == "link":
        return _link_shows(tree, fault, results)
    return fault.kind != "lost uplinks" or _loss_shows(tree, fault, results)


def is_named(tree, fault, finding):
    nodes, behind = set(finding.nodes), tree.behind(fault.node)
    if fault.rail is not None and finding.rails and fault.rail not in finding.rails:
        return False
    if fault.kind == "link":
        return finding.kind == "link" and nodes == {fault.node, fault.peer}
    if fault.kind not in _OF_SWITCHES:
        is_of_host = "the host" in finding.message
        is_its_kind = finding.kind in ("node", "rail") and is_of_host == (fault.kind == "host")
        return is_its_kind and nodes == {fault.node}
    if finding.kind != "switch":
        return False
    if fault.kind == "lost uplinks" and "too little under load" in finding.message:
        return True
    # Of two leaves, either may be taken for the slow one. Another fault may hide a node or two.
    sides = [behind, set(tree.nodes) - behind][: 1 + (tree.size <= 2 * tree.on_leaf)]
    others = {other.node for other in tree.faults if other is not fault}
    # Without labels, nothing tells two slow leaves apart.
    for other in tree.faults if fault.kind == "slow leaf" and tree.labelled < 1 else ():
        others |= tree.behind(other.node) - behind if other.kind == "slow leaf" else set()
    return any(nodes - others == side - others for side in sides) or (
        tree.size <= 2 * tree.on_leaf and nodes == set(tree.nodes)
    )


def score(tree):
    results = tree.run()
    identifiable = [fault for fault in tree.faults if is_identifiable(tree, fault, results)]
    named = [f for f in identifiable if any(is_named(tree, f, each) for each in results.findings)]
    faulty = {fault.node for fault in tree.faults if fault.kind in ("nic", "flap")}
    counted = sum(not test.round for test in results.retests)
    return Counter(
        trees=1,
        faults=len(tree.faults),
        identifiable=len(identifiable),
        named=len(named),
        healthy_nodes_drained=len(set(results.bad_nodes) - faulty),
        false_passes=bool(identifiable) and results.passed,
        false_failures=not tree.faults and not results.passed,
        retests_used_up=not tree.faults and counted > results.criteria["retests"] * 3 // 4,
        retests=counted,
        surveys=len(results.retests) - counted,
        tests=len(results.tests),
    )
