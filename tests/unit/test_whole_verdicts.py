"""Verdicts that take retests or an earlier run, through all steps, with a fake launcher."""

from support.attribution import named, slow_flows

CLUSTER = [("cluster", "", None, [])]


def at_60_percent(*nodes):
    return lambda test: {"gb_s": 28.5 if {test.initiator, test.target} & set(nodes) else 47.5}


def test_only_a_baseline_tells_of_a_drop_that_is_the_same_everywhere(fake):
    fake.passes(run_id="before")
    assert named(fake) == []
    fake.fleet.outcome = at_60_percent(*fake.hosts)
    fake.fails(baseline=fake.latest, expected_gb_s=None, pairs="ring")
    assert named(fake) == CLUSTER
    assert "4 test(s) dropped by 5% or more since before" in fake.output


def test_two_slow_nodes_show_against_the_fleet_alone(fake):
    fake.hosts = {name: {} for name in "abcdef"}
    fake.fleet.outcome = at_60_percent("a", "f")
    fake.fails(expected_gb_s=None)
    assert named(fake) == [("node", "a", "both", []), ("node", "f", "both", [])]
    assert len(fake.results["retests"]) >= 8


def test_all_links_slow_blame_no_node(fake):
    fake.fleet.outcome = at_60_percent(*fake.hosts)
    fake.fails()
    assert (named(fake), len(slow_flows(fake))) == (CLUSTER, 12)


def test_a_resumed_run_inherits_its_settings_and_needs_all_its_nodes(fake):
    fake.fails(expected_gb_s=100, pairs="ring", retests=0)
    first = fake.latest.resolve()
    told = fake.fails(limit="abc", resume="latest")
    assert f"cannot resume run {first.name} without d" in told
    assert fake.latest.resolve() == first
    fake.fails(resume="latest")
    assert [test["status"] for test in fake.results["tests"]] == ["slow"] * 4
    fake.passes(resume="latest", expected_gb_s=50)


def test_a_rate_with_only_small_blocks_is_refused_before_any_test(fake):
    told = fake.fails(suite=[{"max_block_size": "64KiB"}])
    assert "no network test has blocks of 1 MiB or more" in told
    assert not (fake.latest / "logs").exists()
