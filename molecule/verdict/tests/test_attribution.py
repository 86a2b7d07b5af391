"""Six hosts, real transfers, and slow or dead links. Nothing but the faults is named."""

from support import prometheus
from support.attribution import assert_retests_ran_alone, flows, named, slow_flows

import nixlops

WRITE = [{"op_type": "WRITE", "start_block_size": "1MiB", "large_blk_iter_ftr": 1}]


def test_a_slow_sender_a_slow_receiver_a_slow_link_and_their_repair(bench, links):
    links.slow_sending("c")
    links.slow_receiving("e")
    links.slow_link("b", "d")
    bench.fails()
    assert sorted(named(bench)) == [
        ("link", "bd", None, []),
        ("node", "c", "send", []),
        ("node", "e", "receive", []),
    ]
    assert slow_flows(bench) == {"bd", *(f"c{n}" for n in "abdef"), *(f"{n}e" for n in "abcdf")}
    assert "Next: drain and repair c, e" in bench.output and bench.results["bad_nodes"] == [
        "c",
        "e",
    ]
    assert nixlops.analyze(bench.latest).to_dict() == bench.results
    assert bench.results["retests"]
    assert_retests_ran_alone(bench)
    tests = bench.results["tests"]
    assert len(tests) == 60
    assert {(test["transport"], *test["devices"].values()) for test in tests} == {
        ("tcp", "eth0", "eth0")
    }
    assert {test["route"]["evidence"] for test in tests} == {"ucx"}
    assert {test["route"]["capacity_gb_s"] for test in tests} == {None}  # a veth has no rate

    links.repair()
    bench.variables = {}  # they are inherited
    bench.passes(pairs="suspects")
    assert named(bench) == []
    tests = bench.results["tests"]
    assert {test["speed"]["block_size"] for test in tests} == {1 << 20}
    assert {"ca", "ac", "ea", "ae", "bd"} <= flows(tests) and len(tests) < 60


def test_a_slow_rail_of_two(bench, links):
    links.slow_node("d", "eth1")
    bench.fails("full", "--limit=a,b,c,d,e", rails=["eth0", "eth1"], pairs="ring", suite=WRITE)
    assert named(bench) == [("rail", "d", "both", [1])]
    assert "rail 1 (eth1)" in bench.told and bench.results["bad_nodes"] == ["d"]
    tests = bench.results["tests"]
    assert {(test["rail"], *test["devices"].values()) for test in tests} == {
        (0, "eth0", "eth0"),
        (1, "eth1", "eth1"),
    }
    assert flows(bench.results["retests"]) - flows(tests), "no retest against a new peer"

    # In a ring, d's neighbours have had their first tests with it alone.
    with prometheus.alerting(bench.folder, bench.latest) as firing:
        assert firing() == {
            ("NixlopsRunFailed",),
            ("NixlopsNodeFaulty", "d"),
            ("NixlopsRailSlow", "d", "1", "send"),
            ("NixlopsRailSlow", "d", "1", "receive"),
        }


def test_a_dead_node(bench, links):
    links.slow_sending("d")  # so that its tests are still to end
    playbook = bench.start("full", "--limit=a,b,c,d", judge_speed=False, expected_gb_s=None)
    bench.await_round(1)
    links.unplug("d")
    assert playbook.wait(600) != 0, bench.output
    assert (named(bench), bench.results["bad_nodes"]) == ([("node", "d", None, [])], [])
    failed = [test for test in bench.results["tests"] if test["status"] not in ("pass", "warn")]
    assert failed and all("d" in flow for flow in flows(failed))
