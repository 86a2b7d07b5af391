from concurrent.futures import ThreadPoolExecutor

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
BRIEF = [{**ONE_WRITE[0], "num_iter": 1, "warmup_iter": 1}]
TEST_TIMEOUT = 35 if NIXLBENCH else 18  # nixlbench's etcd runtime is slow to start
PAIRS = [["a", "b"], ["c", "d"], ["b", "c"], ["d", "a"]]
# A host's workspace records the worker's id, and then the engine's.
WORKER, ENGINE = (f"$(ls {WORK_DIR}/*-node-*/sessions | sort -n | sed -n {n}p)" for n in (1, 2))
BYTES_MOVED = "$(awk '/eth0:/ {printf \"%.0f\", $2 + $10}' /proc/net/dev)"


def strike_in_transfer(bench, hosts, strikes, **settings):
    """Each host itself waits and strikes: SSH over a full link can outlast the transfer."""
    limits = {name: int(hosts[name].check_output(f"echo {BYTES_MOVED}")) for name in strikes}

    def strike(name):
        wait = f"until [ {BYTES_MOVED} -gt {limits[name] + 10_000_000} ]; do sleep 0.2; done"
        hosts[name].check_output("timeout 200 sh -c %s", f"{wait}; {strikes[name]}")

    playbook = bench.start(**{"suite": ONE_WRITE, "pairs": PAIRS, **settings})
    with ThreadPoolExecutor() as pool:
        list(pool.map(strike, strikes))
    assert playbook.wait(300) != 0, bench.output


@pytest.mark.parametrize(
    ("killed", "hung"), ["ad", "bc"], ids=["initiator killed, target hung", "the reverse"]
)
def test_a_killed_or_hung_engine_fails_its_test_alone(bench, hosts, killed, hung):
    strikes = {killed: f"kill -KILL {ENGINE}", hung: f"kill -STOP {ENGINE}"}
    strike_in_transfer(bench, hosts, strikes, test_timeout=TEST_TIMEOUT)
    assert bench.statuses == {
        ("a", "b"): "failed",
        ("c", "d"): "timeout",
        ("b", "c"): "pass",
        ("d", "a"): "pass",
    }
    for test in bench.results["tests"]:
        for rank in test["ranks"] if test["status"] != "pass" else ():
            assert rank["exit_code"] != 0
            assert (bench.latest / rank["logs"][0]).read_text()


def test_a_dead_and_a_frozen_worker_are_named_and_the_other_nodes_are_tested(bench, hosts):
    strikes = {"b": f"kill -KILL {WORKER}", "d": f"kill -STOP {WORKER}"}
    strike_in_transfer(bench, hosts, strikes, pairs=[*PAIRS, ["a", "c"]])
    assert bench.statuses == dict.fromkeys(map(tuple, PAIRS), "failed") | {("a", "c"): "pass"}
    dead, frozen = sorted(bench.results["findings"], key=lambda finding: finding["nodes"])
    assert (dead["nodes"], frozen["nodes"]) == (["b"], ["d"])
    assert "died" in dead["message"] and "froze" in frozen["message"]


def test_an_unreachable_host_fails_the_run_after_the_rest_are_tested(bench, inventory):
    nodes = {name: inventory["nixl_nodes"]["hosts"][name] for name in "abc"}
    # First in the inventory, where Ansible runs the steps that run once.
    inventory["nixl_nodes"]["hosts"] = {"gone": {"ansible_host": "10.77.0.9"}, **nodes}
    bench.fails(suite=BRIEF, pairs="ring")
    assert list(bench.statuses.values()) == ["pass"] * 3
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
        strike_in_transfer(bench, hosts, {"b": fill}, suite=suite)
        assert "the disk is full: the worker had no room" in bench.told
        assert (bench.results["bad_nodes"], bench.statuses["c", "d"]) == ([], "pass")
        bench.fails("preflight", "--limit=a,b")
        assert "b: the disk is full: make room in nixlops_work_dir" in bench.output
    finally:
        hosts["b"].check_output(f"rm {WORK_DIR}/ballast; umount {WORK_DIR}")


def test_a_port_that_the_peer_cannot_reach_is_named(bench, inventory):
    inventory["nixl_nodes"]["hosts"]["b"]["nixlops_address"] = "127.0.0.1"
    settings = {"pairs": [["b", "c"]], "port_range": "30000-30009", "etcd_host": "c"}
    bench.fails("full", "--limit=b,c", engine="probe", suite=BRIEF, **settings)
    reason = bench.results["tests"][0]["reasons"][0]
    assert "c cannot reach b at TCP port 127.0.0.1:3000" in reason


@pytest.mark.parametrize(
    ("fault", "seed", "workload"),
    [
        ("disk full in benchmark", 1, "tests"),
        # In the first load pattern: the next one needs etcd, while a next test may not.
        ("etcd killed", 4, "load"),
    ],
)
def test_a_run_recovers_as_the_manual_says(tmp_path, fault, seed, workload):
    """`make bench-faults_on_hosts` injects all the others."""
    outcome = Trial(Hosts(TESTBED), fault, seed, tmp_path, workload).run()
    assert (outcome["repeated"] is None) == (fault != "etcd killed")
