import itertools
import json

from support import overlap
from support.runs import ENGINE


def test_every_directed_pair_is_measured(results):
    assert (results["status"], results["engine"]) == ("pass", ENGINE)
    rows = {(t["op_type"], t["initiator"], t["target"]): len(t["rows"]) for t in results["tests"]}
    pairs = itertools.permutations("abcd", 2)
    assert rows == {(operation, *pair): 1 for pair in pairs for operation in ("READ", "WRITE")}
    assert "Measured 4 of 4 nodes and 12 of 12 directed pairs." in results["coverage"]


def test_each_round_was_announced_once(run_folder):
    lines = (run_folder / "progress.log").read_text().splitlines()
    assert [int(line.split()[2]) for line in lines if " done (" in line] == list(range(1, 13))


def test_etcd_and_the_engines_keep_to_the_address_and_the_port_range(bench, hosts):
    settings = {"pairs": [["c", "d"]], "suite": [{"op_type": "READ", "start_block_size": "4MiB"}]}
    bench.passes("deploy", "--limit=b,c,d", etcd_host="b", port_range="30000-30009", **settings)
    endpoint = json.loads((bench.latest / "etcd.json").read_text())["access"]["endpoints"][0]
    sockets = hosts["b"].socket.get_listening_sockets()
    bench.passes("cleanup", "--limit=b,c,d")
    exposed = [s for s in sockets if s.startswith("tcp") and not s.endswith(":22")]
    assert [s for s in exposed if "127.0.0.1" not in s] == [endpoint.replace("http", "tcp")]
    assert endpoint[:-1] == "http://10.77.0.2:3000"


def test_check_mode_prints_the_plan_and_changes_nothing(bench):
    bench.passes("full", "--check")
    assert "Plan: 24 test(s) in 12 round(s) on 4 node(s)" in bench.output
    assert not bench.changed
    assert not (bench.folder / "results").exists()


def test_rails_overlap_and_flows_are_measured_only_while_all_of_them_run(bench):
    """A flow warms up for 0.7 s, in which all the others have to start."""
    suite = [{"op_type": "WRITE", "start_block_size": "16MiB", "max_block_size": "16MiB"}]
    brief = {"num_iter": 1, "warmup_iter": 1, "large_blk_iter_ftr": 1}
    settings = {"suite": suite, "options": brief, "pairs": [["a", "b"]], "load": "duplex"}
    bench.passes("full", "--limit=a,b", rails=["eth0", "eth1"], **settings)
    flows = bench.results["load"]["duplex"]["flows"]
    assert len(flows) == 4
    for test in (*bench.results["tests"], *flows):
        assert (test["status"], test["rails_at_once"], len(test["rows"])) == ("pass", 2, 1)
        assert set(test["devices"].values()) == {f"eth{test['rail']}"}
    [(released, timed, measured, ended)] = overlap.rounds(bench, "duplex")
    assert released < timed < measured < ended
