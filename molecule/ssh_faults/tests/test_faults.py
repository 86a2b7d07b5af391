import pytest
from faults.on_hosts import Hosts
from faults.trial import Trial
from support.runs import NIXLBENCH
from support.ssh_fixtures import TESTBED
from testbed.ssh_hosts import WORK_DIR

# Four seconds on the wire: long enough to be caught in the act.
ONE_WRITE = [
    {"op_type": "WRITE", "start_block_size": "4MiB", "num_iter": 24, "large_blk_iter_ftr": 1}
]
TEST_TIMEOUT = 35 if NIXLBENCH else 18  # nixlbench's etcd runtime is slow to start
PAIRS = [["a", "b"], ["c", "d"], ["b", "c"], ["d", "a"]]
# A host's workspace records the worker's id, and then the engine's.
WORKER, ENGINE = (f"$(ls {WORK_DIR}/*-node-*/sessions | sort -n | sed -n {n}p)" for n in (1, 2))
BYTES_MOVED = "$(awk '/eth0:/ {printf \"%.0f\", $2 + $10}' /proc/net/dev)"


def start_and_await_transfer(bench, host, then="true", **settings):
    """The host itself waits and runs `then`: SSH over a full link can outlast the transfer."""
    limit = int(host.check_output(f"echo {BYTES_MOVED}")) + 10_000_000
    playbook = bench.start(**{"suite": ONE_WRITE, "pairs": PAIRS, **settings})
    script = f"until [ {BYTES_MOVED} -gt {limit} ]; do sleep 0.05; done; {then}"
    host.check_output("timeout 120 sh -c %s", script)
    return playbook


@pytest.mark.parametrize("victim", ["a", "b"], ids=["initiator", "target"])
@pytest.mark.parametrize(("name", "status"), [("KILL", "failed"), ("STOP", "timeout")])
def test_a_killed_or_hung_engine_fails_its_test_alone(bench, hosts, victim, name, status):
    kill = f"kill -{name} {ENGINE}"
    playbook = start_and_await_transfer(bench, hosts[victim], kill, test_timeout=TEST_TIMEOUT)
    assert playbook.wait(300) != 0, bench.output
    statuses = bench.statuses
    assert statuses.pop(("a", "b")) == status
    assert list(statuses.values()) == ["pass"] * 3
    for rank in bench.results["tests"][0]["ranks"]:
        assert rank["exit_code"] != 0
        assert (bench.latest / rank["logs"][0]).read_text()


@pytest.mark.parametrize(("name", "message"), [("KILL", "died"), ("STOP", "froze")])
def test_a_lost_worker_is_named_and_the_other_nodes_are_tested(bench, hosts, name, message):
    playbook = start_and_await_transfer(bench, hosts["b"], f"kill -{name} {WORKER}")
    assert playbook.wait(300) != 0, bench.output
    assert bench.statuses == {
        ("a", "b"): "failed",
        ("c", "d"): "pass",
        ("b", "c"): "failed",
        ("d", "a"): "pass",
    }
    [finding] = bench.results["findings"]
    assert finding["nodes"] == ["b"]
    assert message in finding["message"]


def test_an_unreachable_host_fails_the_run_after_the_rest_are_tested(bench, inventory):
    nodes = inventory["nixl_nodes"]["hosts"]
    # First in the inventory, where Ansible runs the steps that run once.
    inventory["nixl_nodes"]["hosts"] = {"gone": {"ansible_host": "10.77.0.9"}, **nodes}
    bench.fails(suite=ONE_WRITE, pairs="ring")
    assert list(bench.statuses.values()) == ["pass"] * 4
    [finding] = bench.results["findings"]
    assert (bench.results["status"], finding["nodes"]) == ("fail", ["gone"])
    assert finding["message"].startswith("unreachable")
    assert bench.results["bad_nodes"] == [] and "Not tested: gone." in bench.results["coverage"]


def test_a_refused_login_is_one_finding_and_drains_nobody(bench):
    bench.fails("full", "--user=stranger")
    results = bench.results
    assert (results["status"], results["bad_nodes"]) == ("error", [])
    finding, *others = results["findings"]
    assert (finding["kind"], finding["nodes"]) == ("setup", list("abcd")), bench.told
    assert [other for other in others if other["nodes"]] == [], bench.told
    assert "Permission denied" in finding["message"] and "suspects" not in finding["next_step"]


def test_a_work_folder_that_fills_up_is_named_and_not_drained(bench, hosts):
    hosts["b"].check_output(f"mount -t tmpfs -o size=2m none {WORK_DIR}")
    try:
        fill = f"cat /dev/zero > {WORK_DIR}/ballast || true"
        suite = [{**ONE_WRITE[0], "env": {"UCX_LOG_LEVEL": "debug"}}]
        assert start_and_await_transfer(bench, hosts["b"], fill, suite=suite).wait(300) != 0
        assert "the disk is full: the worker had no room" in bench.told
        assert (bench.results["bad_nodes"], bench.statuses["c", "d"]) == ([], "pass")
        bench.fails("preflight")
        assert "b: the disk is full: make room in nixlops_work_dir" in bench.output
    finally:
        hosts["b"].check_output(f"rm {WORK_DIR}/ballast; umount {WORK_DIR}")


def test_a_port_that_the_peer_cannot_reach_is_named(bench, inventory):
    inventory["nixl_nodes"]["hosts"]["b"]["nixlops_address"] = "127.0.0.1"
    bench.fails(suite=ONE_WRITE, pairs=[["b", "c"]], engine="probe", port_range="30000-30009")
    reason = bench.results["tests"][0]["reasons"][0]
    assert "c cannot reach b at TCP port 127.0.0.1:3000" in reason


@pytest.mark.parametrize(
    "fault", ["controller killed in benchmark", "disk full in benchmark", "etcd killed"]
)
def test_a_run_recovers_as_the_manual_says(tmp_path, fault):
    """`make bench` injects all the others."""
    outcome = Trial(Hosts(TESTBED), fault, 1, tmp_path).run()
    assert (outcome["repeated"] is None) == (fault != "etcd killed")
