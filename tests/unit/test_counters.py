"""Port counters: from a node's files, and through stored runs to the verdict."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.facts.health import Watch
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.checks import Check
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict import drain
from support.stored_runs import nodes, slow_sender, store

import nixlops

PORT = "sys/class/infiniband/mlx5_0/ports/1"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def test_each_reading_goes_on_from_the_last(tmp_path):
    downed, waited = f"{PORT}/counters/link_downed", f"{PORT}/counters/port_xmit_wait"
    hidden, other = f"{PORT}/counters/symbol_error", "sys/class/net/eth0/carrier_changes"
    write(tmp_path, {downed: 3, waited: 900, hidden: "N/A (no PMA)", other: 2})
    watch = Watch(tmp_path)
    assert watch.rises() == {}
    write(tmp_path, {downed: 4, waited: 50, hidden: 7, other: 4})  # someone has cleared one
    assert watch.rises(["mlx5_0:1"]) == {"mlx5_0:1": {"link_downed": 1, "port_xmit_wait": 50}}
    assert watch.rises() == {"eth0": {"carrier_changes": 2}}
    assert watch.rises() == {}


def test_a_roce_port_flaps_with_a_member_of_its_bond(tmp_path):
    net = tmp_path / "sys/class/net"
    write(tmp_path, {f"{PORT}/gid_attrs/ndevs/0": "bond0"})
    write(net, {"bond0/carrier_changes": 1, "eth2/carrier_changes": 1})
    (net / "bond0/lower_eth2").symlink_to(net / "eth2")
    watch = Watch(tmp_path)
    write(net, {"eth2/carrier_changes": 3})
    assert watch.rises(["mlx5_0:1"]) == {"mlx5_0:1": {"carrier_changes": 2}}


def judged(tmp_path, counted, outcome=lambda test: {}, names="abcd", **given):
    """`counted` has each node's rises, in every test that it initiates."""
    folder = store(tmp_path / "run", nodes(names), outcome, **given)
    for node, rises in counted.items():
        for attempt in folder.glob(f"logs/0*+{node}+*/attempt1"):
            write_json(attempt / f"counters-{node}.json", rises)
    return nixlops.analyze(folder)


@pytest.mark.parametrize(
    ("counter", "rise", "told"),
    [
        ("link_downed", 1, "a flap"),
        ("carrier_changes", 2, "a flap"),
        ("local_link_integrity_errors", 1, "fatal errors"),
        ("excessive_buffer_overrun_errors", 1, "fatal errors"),
        ("symbol_error", 100, "fatal errors"),
    ],
)
def test_a_flap_or_a_fatal_counter_fails_at_full_speed(tmp_path, counter, rise, told):
    results = judged(tmp_path, {"b": {"mlx5_0:1": {counter: rise}}})
    [finding] = results.findings
    assert (results.status, finding.nodes, results.bad_nodes) == ("fail", ["b"], ["b"])
    assert finding.message.startswith(f"port mlx5_0:1 had {told} ({counter} rose by")
    failed = [test for test in results.tests if test.failed]
    assert failed and all(
        test.speed.share > 0.9 and "mlx5_0:1 on b" in test.reasons[0] for test in failed
    )


@pytest.mark.parametrize(
    "rises",
    [
        {"mlx5_0:1": {"symbol_error": 1, "port_xmit_wait": 10**9, "link_error_recovery": 1}},
        {"veth12ab": {"carrier_changes": 2}},
    ],
    ids=["not fatal", "not a port of the tests"],
)
def test_other_counters_fail_nothing(tmp_path, rises):
    assert judged(tmp_path, {"b": rises}).passed


def test_they_stand_as_evidence_beside_a_slow_result(tmp_path):
    results = judged(tmp_path, {"b": {"mlx5_0:1": {"port_xmit_wait": 7}}}, slow_sender("b"))
    [finding] = results.findings
    assert finding.message.endswith("counters rose: port_xmit_wait by 21 on mlx5_0:1 of b")


@pytest.mark.parametrize(("down", "kind", "drained"), [("ab", "node", "ab"), ("abc", "switch", "")])
def test_the_same_ports_down_on_three_nodes_point_at_their_switch(down, kind, drained):
    checks = [Check("port-down", "pass", "all are up", node=node) for node in "defgh"]
    checks += [Check("port-down", "fail", "mlx5_0:1", node=node, faulty=True) for node in down]
    problems = {check.node: [check.text] for check in checks if check.faulty}
    [finding], bad_nodes = drain.decide(list(drain.of_problems(problems, checks)))
    assert (finding.kind, finding.nodes, bad_nodes) == (kind, list(down), list(drained))


def test_ports_that_flap_on_several_nodes_point_at_their_switch(tmp_path):
    results = judged(tmp_path, {node: {"mlx5_0:1": {"link_downed": 1}} for node in "abc"})
    assert [(f.kind, f.nodes) for f in results.findings] == [("switch", ["a", "b", "c"])]
    assert (results.status, results.bad_nodes) == ("fail", [])


def test_a_harmless_abort_does_not_explain_a_flap(tmp_path):
    abort = {
        "said": ("", "  what():  ASIO Read head failed: End of file\n"),
        "exit_codes": (0, 134),
    }
    results = judged(tmp_path, {"b": {"mlx5_0:1": {"link_downed": 1}}}, lambda _: abort)
    assert [(finding.kind, finding.nodes) for finding in results.findings] == [("node", ["b"])]
