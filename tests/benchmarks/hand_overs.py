"""KV-cache hand-overs on six hosts with shaped links, and what the probe itself costs.

With the default thresholds, these need the machine to themselves. Arguments go to pytest.
"""

import statistics
import sys

import pytest
from support.attribution import named
from support.hand_overs import SMALL_MODEL, WATCHING, timings, watched
from support.runs import Bench, local_nodes
from testbed.shaping import LINK_GB_S

RAILS = ["eth0", "eth1"]
LLAMA_70B_RANK = {"layers": 80, "kv_heads": 1, "head_dim": 128}  # as TP 8 leaves it


@pytest.fixture
def bench(tmp_path, testbed):
    """A request is 16.8 MB, or 0.67 s on one link."""
    request = {"model": SMALL_MODEL, "tokens": 2048, "prefill": "a,b,c", "decode": "d,e,f"}
    variables = {f"nixlops_kv_{name}": value for name, value in request.items()}
    variables |= {"nixlops_suite": "kv", "nixlops_expected_gb_s": LINK_GB_S}
    return Bench(tmp_path, testbed / "hosts.yml", **variables)


@pytest.mark.parametrize(
    ("settings", "links_at_once"),
    [
        ({}, 1),
        ({"kv_tp": 2}, 1),
        ({"kv_tp": 2, "rails": RAILS}, 2),
        ({"kv_tp": 2, "rails": RAILS, "options": {"op_type": "WRITE"}}, 2),
        ({"kv_tp": 1, "kv_decode_tp": 2}, 1),
        ({"kv_tp": 2, "kv_decode_tp": 1}, 1),
        ({"kv_page_tokens": 4}, 1),
    ],
    ids=["one rank", "one link", "two rails", "push", "sliced", "gathered", "small pages"],
)
def test_a_hand_over_takes_the_time_of_the_wire(bench, settings, links_at_once):
    bench.passes(**settings)
    wire_ms = 2048 * 8192 / (links_at_once * LINK_GB_S) / 1e6
    figures = [test["kv"] for test in bench.results["tests"]]
    multiples = [own["hand_over_ms"] / wire_ms for own in figures]
    print(f"times the wire: {min(multiples):.3f} to {max(multiples):.3f}")
    assert len(multiples) == 9 and 1 <= min(multiples) <= max(multiples) <= 1.25
    assert [own["wire_multiple"] for own in figures] == pytest.approx(multiples, rel=1e-3)


def test_four_requests_in_flight_fill_the_wire(bench):
    bench.passes(kv_tokens=512, kv_in_flight=4, pairs="ring")
    wire_seconds = 512 * 8192 / LINK_GB_S / 1e9
    shares = [test["kv"]["requests_per_second"] * wire_seconds for test in bench.results["tests"]]
    print(f"requests a second, of the wire's: {min(shares):.1%} to {max(shares):.1%}")
    assert len(shares) == 3 and 0.8 <= min(shares) <= max(shares) <= 1


@pytest.mark.parametrize("rate", [LINK_GB_S, None], ids=["by the wire", "by the fleet"])
def test_a_slowed_decode_node_and_its_repair(bench, links, rate):
    links.slow_receiving("e")
    bench.fails(expected_gb_s=rate, kv_target_ms=900)
    assert named(bench) == [("node", "e", "receive", [])]
    assert bench.results["bad_nodes"] == ["e"]
    links.repair()
    bench.variables = {}  # they are inherited
    bench.passes(pairs="suspects")
    assert any(test["kv"]["decode"] == "e" for test in bench.results["tests"])


def test_a_slowed_rail_of_a_prefill_node(bench, links):
    links.slow_sending("b", "eth1")
    bench.fails(kv_tp=2, rails=RAILS)
    assert named(bench) == [("rail", "b", "send", [1])]
    assert "rail 1 (eth1)" in bench.told


def test_a_missed_target_and_then_a_drop_against_a_baseline(bench, links):
    bench.fails(kv_target_ms=600, pairs="ring", run_id="before")
    assert (named(bench), bench.results["bad_nodes"]) == ([("target", "", None, [])], [])
    for node in "abc":
        links.slow_sending(node)
    bench.fails(baseline="before", expected_gb_s=None, pairs="ring")
    assert "3 test(s) dropped by 5% or more since before" in bench.output
    assert bench.results["bad_nodes"] == []


@pytest.mark.parametrize("transports", ["tcp,self", "sm,tcp,self"])
def test_the_probes_own_work_with_10240_descriptors(tmp_path, transports):
    """All of a timed hand-over that is not spent inside NIXL's calls, or in timing those."""
    env = WATCHING | {"UCX_TLS": transports, "UCX_NET_DEVICES": "lo"}
    bench = Bench(tmp_path, local_nodes("a", nixlops_env=env), nixlops_suite="kv")
    bench.passes(kv_model=LLAMA_70B_RANK, kv_tokens=8192, kv_requests=30)
    [test] = bench.results["tests"]
    calls, seconds = watched(bench, test)[1:], timings(bench, test)["requests"]
    assert {call["descriptors"] for call in calls} == {10_240}
    timed = list(zip(calls, seconds, strict=True))
    outside = statistics.median(1 - call["inside"] / whole for call, whole in timed)
    own = statistics.median(1 - (c["inside"] + c["watching"]) / whole for c, whole in timed)
    print(f"{test['kv']['hand_over_ms']:.1f} ms, own work {own:.2%}; with the timing {outside:.2%}")
    assert own < 0.05


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "--verbose", "--capture=no", *sys.argv[1:]]))
