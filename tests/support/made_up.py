"""Judged results of a fabric with rails and leaves, built in memory for the reports' tests."""

from statistics import fmean

from ansible_collections.nixlops.bench.plugins.module_utils.logs.contents import Row
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import (
    Finding,
    Load,
    RankResult,
    Results,
    Route,
    Speed,
    SwitchLoad,
    TestResult,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import write_all

RATE, BLOCK = 50, 64 << 20
CASES = {"READ": "01-ucx-read-dram-dram", "WRITE": "02-ucx-write-dram-dram"}
CRITERIA = {"pass_percent": 90, "slow_percent": 80, "drop_percent": 5}
COLLIDED = "slow only beside other flows"
DOUBT = "its path cannot be confirmed"


def reach(test, share, status="pass", reason=None):
    gb_s = share * RATE
    test.status, test.rows = status, [Row(BLOCK, 1, gb_s, avg_latency_us=BLOCK / gb_s / 1e3)]
    test.speed = Speed(BLOCK, 1, gb_s, RATE, share=share, against="expected")
    test.reasons = [f"{gb_s:.4g} GB/s is {share:.0%} of the rate; {reason}"] if reason else []
    return test


def transfer(sender, receiver, rail, share=0.96, op="WRITE", stage="", **more):
    ends = (receiver, sender) if op == "READ" else (sender, receiver)
    roles = ("initiator", "target")
    test = TestResult(
        "+".join(filter(None, (stage, CASES[op], *ends, f"rail{rail}"))),
        "pass",
        initiator=ends[0],
        target=ends[1],
        backend="UCX",
        op_type=op,
        case=CASES[op],
        rail=rail,
        transport="rc_mlx5",
        route=Route("rdma", "ucx"),
        devices=dict.fromkeys(roles, f"mlx5_{rail}:1"),
        ranks=[RankResult(ends[0], roles[0], 0, [], ["log"], excerpt="a long line " * 40)],
        **more,
    )
    return reach(test, share)


def add_up(results):
    """The totals of the bisection, from its flows."""
    load = results.load["bisection"]
    load.share = round(fmean(flow.speed.share for flow in load.flows), 6)
    load.line_gb_s = RATE * len(load.flows) / 2
    load.gb_s, load.floor = load.share * load.line_gb_s, 0.45
    load.status = "pass" if load.share >= load.floor else "fail"
    sent = {}
    for flow in load.flows:
        sent.setdefault(results.switch_of(flow.initiator, flow.rail), []).append(flow)
    load.switches = [
        SwitchLoad(
            name,
            list(dict.fromkeys(flow.initiator for flow in own)),
            *[round(fmean(flow.speed.share for flow in own), 6)] * 2,
        )
        for name, own in sent.items()
    ]


def fabric(size, rails=1, leaves=1, peers=2, leaf="leaf", loaded=0.7):
    """A healthy one. Neighbours in the inventory are on different leaves."""
    names = [f"gpu-{number}" for number in range(size)]

    def pairs(step):
        return [(names[n], names[(n + step) % size], r) for n in range(size) for r in range(rails)]

    tests = [
        transfer(*pair, op=op, rails_at_once=rails)
        for op in CASES
        for step in range(1, peers + 1)
        for pair in pairs(step)
    ]
    flows = [
        transfer(*pair, loaded, stage=f"bisection{number}", round=number)
        for number in (1, 2)
        for pair in pairs(leaves * number)
    ]
    results = Results("made-up", "pass", "nixlbench", tests, [], [], criteria=CRITERIA)
    results.nodes = {name: {"kernel": "6.8.0"} for name in names}
    results.switches = {
        name: [f"{leaf}-{n % leaves}-{rail}" for rail in range(rails)]
        for n, name in enumerate(names)
    }
    results.speed_is_judged, results.load = True, {"bisection": Load(flows)}
    add_up(results)
    return results


def collide(results):
    """Three of five tests, so that each NIC still has a good one."""
    for number, test in enumerate(results.tests):
        if number % 5 < 3:
            reach(test, 0.45 + number % 31 / 100, "warn", COLLIDED).speed.has_collided = True


def thin_uplink(results, leaf, rail):
    name = results.switch_of(f"gpu-{leaf}", rail)
    behind = [node for node in results.nodes if results.switch_of(node, rail) == name]
    for flow in results.load["bisection"].flows:
        if flow.rail == rail and flow.initiator in behind:
            reach(flow, 0.25)
    add_up(results)
    message = "its uplinks carry 25% of line rate under load, and those of other leaves 70%"
    finding = Finding("switch", behind, message, "check its uplinks", None, [rail], [name])
    results.status, results.findings = "fail", [*results.findings, finding]


def slow_nic(results, node, rail):
    for test in (*results.tests, *results.load["bisection"].flows):
        if (test.flow[0], test.rail) == (node, rail):
            reach(test, 0.4, "pass" if test.round else "slow", "retested alone, 40%")
            test.counters = {node: {f"mlx5_{rail}:1": {"symbol_error": 17}}}
    add_up(results)
    finding = Finding("rail", [node], f"rail {rail} is slow to send", "drain it", "send", [rail])
    results.status, results.findings = "fail", [*results.findings, finding]
    results.bad_nodes.append(node)


def troubled_fabric(peers=4):
    results = fabric(64, rails=8, leaves=4, peers=peers)
    collide(results)
    reach(results.tests[-1], 0.96).doubt(DOUBT)
    slow_nic(results, "gpu-5", 3)
    thin_uplink(results, 2, 6)
    return results


def report(results, folder):
    write_all(folder, results, None)
    return folder / "report.html"
