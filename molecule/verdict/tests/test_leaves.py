"""Six hosts on two leaves. `make bench-on_leaves` judges smaller faults."""

from support.attribution import blamed, named

import nixlops

WRITE = [{"op_type": "WRITE", "start_block_size": "1MiB", "large_blk_iter_ftr": 1}]
PATTERNS = ["duplex", "incast", "bisection"]


def test_a_thin_uplink_is_one_finding_without_labels(bench, links):
    links.two_leaves("def", 12)
    bench.fails(pairs="sample:2", suite=WRITE, load="none")
    assert named(bench) == [("switch", "def", "both", [])]
    assert (bench.latest / "bad-nodes.txt").read_text() == ""
    assert nixlops.analyze(bench.latest).to_dict() == bench.results


def test_an_oversubscribed_uplink_fails_until_it_is_declared(bench, links):
    links.two_leaves("def", 40)  # of three flows, each gets half the expected rate
    bench.fails(pairs="sample:2", suite=WRITE, load=PATTERNS, load_floor_percent=70)
    assert named(bench) == [("switch", "abcdef", None, [])]
    assert "of line rate under load (bisection failed" in bench.output
    declared = nixlops.analyze(bench.latest, oversubscription="3:1")
    assert declared.passed, declared.findings
    assert {name: load.status for name, load in declared.load.items()} == dict.fromkeys(
        PATTERNS, "pass"
    )


def test_a_flap_is_named_with_its_node_and_port(bench, links):
    links.slow_link("a", "b")  # so that the tests are still to end
    playbook = bench.start("full", "--limit=a,b,c", judge_speed=False, expected_gb_s=None)
    bench.await_round(1)
    links.flap("c")
    assert playbook.wait(600) != 0, bench.output
    assert (blamed(bench), bench.results["bad_nodes"]) == ([("node", "c", None, [])], ["c"])
    assert "port eth0 had a flap (carrier_changes rose by 2)" in bench.told
