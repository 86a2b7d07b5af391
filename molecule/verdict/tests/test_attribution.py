"""Six hosts, real transfers, and links that are slowed to 60%. Nothing but the fault is named."""

import itertools
import json

import nixlops

NODES = "abcdef"


def named(bench):
    """Each finding's kind, nodes, side and rails; the list for draining must agree."""
    findings = bench.results["findings"]
    to_drain = [n for f in findings if f["next_step"].startswith("drain") for n in f["nodes"]]
    assert (bench.latest / "bad-nodes.txt").read_text().split() == to_drain
    return [(f["kind"], "".join(f["nodes"]), f["side"], f["rails"]) for f in findings]


def flows(tests):
    ends = ((test["initiator"], test["target"], test["op_type"]) for test in tests)
    return {b + a if operation == "READ" else a + b for a, b, operation in ends}


def slow_flows(bench):
    return flows(test for test in bench.results["tests"] if test["status"] == "slow")


def test_no_fault_and_then_a_drop_against_that_baseline(bench, links):
    bench.passes(run_id="before")
    assert named(bench) == []
    tests = bench.results["tests"]
    assert len(tests) == 60
    assert {(test["transport"], *test["devices"].values()) for test in tests} == {
        ("tcp", "eth0", "eth0")
    }
    assert {test["route"]["capacity_gb_s"] for test in tests} == {None}  # a veth has no rate

    for node in NODES:
        links.slow_sending(node)
    # Equally slow everywhere and with no rate given, so that only the baseline can tell.
    bench.fails(baseline="results/latest", expected_gb_s=None, pairs="ring")
    assert named(bench) == [("cluster", "", None, [])]
    assert "12 test(s) dropped by 5% or more since before" in bench.output


def test_a_node_that_is_slow_to_send_and_its_repair(bench, links):
    links.slow_sending("c")
    bench.fails()
    assert named(bench) == [("node", "c", "send", [])]
    assert slow_flows(bench) == {f"c{peer}" for peer in "abdef"}
    assert "Next: drain c" in bench.output
    assert nixlops.analyze(bench.latest).to_dict() == bench.results

    assert bench.results["bad_nodes"] == ["c"]

    links.repair()
    bench.variables = {}  # they are inherited
    bench.passes(pairs="suspects")
    assert {test["speed"]["block_size"] for test in bench.results["tests"]} == {2 << 20}
    assert {flow for flow in flows(bench.results["tests"]) if "c" in flow} == {
        *("ca", "cb", "cd", "ac", "bc", "dc")
    }


def test_a_node_that_is_slow_to_receive(bench, links):
    links.slow_receiving("e")
    bench.fails()
    assert named(bench) == [("node", "e", "receive", [])]
    assert slow_flows(bench) == {f"{peer}e" for peer in "abcdf"}


def test_a_slow_link(bench, links):
    links.slow_link("b", "d")
    bench.fails()
    assert named(bench) == [("link", "bd", None, [])]
    assert slow_flows(bench) == {"bd"}


def test_a_slow_rail_of_two(bench, links):
    links.slow_node("d", "eth1")
    bench.fails(rails=["eth0", "eth1"], pairs="sample:2")
    assert named(bench) == [("rail", "d", "both", [1])]
    assert "rail 1 (eth1)" in bench.told and bench.results["bad_nodes"] == ["d"]
    tests = bench.results["tests"]
    assert {(test["rail"], *test["devices"].values()) for test in tests} == {
        (0, "eth0", "eth0"),
        (1, "eth1", "eth1"),
    }
    assert flows(bench.results["retests"]) - flows(tests), "no retest against a new peer"


def test_two_slow_nodes_show_against_the_fleet_alone(bench, links):
    links.slow_node("a")
    links.slow_node("f")
    bench.fails(expected_gb_s=None)
    assert named(bench) == [("node", "a", "both", []), ("node", "f", "both", [])]
    records = (
        json.loads((bench.latest / "logs" / test["id"] / "attempt1/rank0.json").read_text())
        for test in bench.results["retests"]
    )
    spans = [(record["started"], record["started"] + record["seconds"]) for record in records]
    assert len(spans) >= 16
    assert all(end <= start + 0.01 for (_, end), (start, _) in itertools.pairwise(spans))


def test_a_dead_node(bench, links):
    playbook = bench.start()
    bench.await_round(2)
    links.unplug("f")
    assert playbook.wait(600) != 0, bench.output
    assert (named(bench), bench.results["bad_nodes"]) == ([("node", "f", None, [])], [])
    failed = [test for test in bench.results["tests"] if test["status"] not in ("pass", "warn")]
    assert failed and all("f" in flow for flow in flows(failed))


def test_all_links_slow(bench, links):
    for node in NODES:
        links.slow_sending(node)
    bench.fails()
    assert named(bench) == [("cluster", "", None, [])]
    assert len(slow_flows(bench)) == 30
