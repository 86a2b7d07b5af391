import itertools
import json

from support.runs import ENGINE

LINK_GB_S = 0.025


def test_every_directed_pair_runs_at_the_rate_of_its_link(results):
    assert (results["status"], results["engine"]) == ("pass", ENGINE)
    shares = {
        (test["op_type"], test["initiator"], test["target"]): row["bandwidth_gb_s"] / LINK_GB_S
        for test in results["tests"]
        for row in test["rows"]
    }
    pairs = list(itertools.permutations("abcd", 2))
    assert set(shares) == {(operation, *pair) for operation in ("READ", "WRITE") for pair in pairs}
    print(f"share of the link: {min(shares.values()):.1%} to {max(shares.values()):.1%}")
    assert {key: share for key, share in shares.items() if not 0.85 <= share <= 1} == {}
    assert "Measured 4 of 4 nodes and 12 of 12 directed pairs." in results["coverage"]


def test_each_round_was_announced_once(run_folder):
    lines = (run_folder / "progress.log").read_text().splitlines()
    assert sorted(int(line.split()[2]) for line in lines) == list(range(1, 13))


def test_etcd_and_the_engines_keep_to_the_address_and_the_port_range(bench, hosts):
    settings = {"pairs": [["c", "d"]], "suite": [{"op_type": "READ", "start_block_size": "4MiB"}]}
    bench.passes("deploy", etcd_host="b", port_range="30000-30009", **settings)
    endpoint = json.loads((bench.latest / "etcd.json").read_text())["access"]["endpoints"][0]
    sockets = hosts["b"].socket.get_listening_sockets()
    bench.passes("cleanup")
    exposed = [s for s in sockets if s.startswith("tcp") and not s.endswith(":22")]
    assert [s for s in exposed if "127.0.0.1" not in s] == [endpoint.replace("http", "tcp")]
    assert endpoint[:-1] == "http://10.77.0.2:3000"


def test_check_mode_prints_the_plan_and_changes_nothing(bench):
    bench.passes("full", "--check")
    assert "Plan: 24 test(s) in 12 round(s) on 4 node(s)" in bench.output
    assert bench.output.count("changed=0") == 4
    assert not (bench.folder / "results").exists()
