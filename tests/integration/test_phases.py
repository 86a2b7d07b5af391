import json
import re
import time

from support.runs import local_nodes, processes_of


def test_the_phases_run_one_by_one_and_cleanup_is_idempotent(bench, work_dir):
    bench.passes("preflight")
    assert "Preflight passed. Nothing was measured." in bench.output
    assert list(work_dir.iterdir()) == []
    bench.fails("collect")
    assert "no test was executed" in bench.output
    bench.passes("deploy")
    assert processes_of(bench.token)
    stored = bench.results
    bench.passes("collect")
    assert bench.results == stored
    bench.passes("cleanup", "--check")
    assert processes_of(bench.token)
    (bench.folder / "other.yml").write_text(json.dumps(local_nodes("other")))
    bench.fails("cleanup", "--inventory=other.yml", "--limit=other")
    assert "still has files or processes on localhost;" in bench.output
    bench.passes("cleanup")
    bench.passes("cleanup")
    assert not bench.changed


def test_the_phases_run_by_tag_and_a_failed_test_fails_the_deploy_tag(standin):
    standin.fails("full", "--tags", "deploy", env={"STANDIN": "short_table"})
    standin.fails("full", "--tags", "collect")
    assert "FAIL: 2 failed" in standin.output
    standin.passes("full", "--tags", "cleanup")


def test_limit_is_honoured_with_fewer_forks_than_nodes_and_odd_names(standin):
    names = ["GPU-01.Example.com", "fe80::1", "n" * 80, "left-out"]
    standin.inventory = local_nodes(*names)
    standin.passes("full", "--limit", "all,!left-out", "--forks", "1", suite=[{}])
    assert len(standin.statuses) == 6
    assert sorted(map(int, re.findall(r" ok=(\d+)", standin.output))) == [4, 4, 17]
    assert standin.results["coverage"][0] == "Measured 3 of 4 nodes and 6 of 12 directed pairs."
    assert "are one machine: fabric not tested" in standin.results["coverage"][1]


def test_storage_needs_no_etcd_and_leaves_the_users_folder_as_it_was(direct, tmp_path):
    del direct.hosts["b"]
    disk = tmp_path / "my disk"
    disk.mkdir()
    (disk / "probe.data").write_text("mine")
    suite = [{"op_type": operation} for operation in ("write", "read")]
    direct.passes(
        suite=suite, options={"backend": "posix", "filepath": disk, "max_block_size": 8192}
    )
    assert "No etcd" in direct.output
    assert [(t["op_type"], len(t["rows"])) for t in direct.results["tests"]] == [
        ("WRITE", 2),
        ("READ", 2),
    ]
    assert {path.name: path.read_text() for path in disk.iterdir()} == {"probe.data": "mine"}


def test_a_rank_that_fails_to_start_keeps_its_log_and_the_next_test_passes(direct):
    suite = [{"env": {"UCX_NET_DEVICES": "absent0", "UCX_TLS": "tcp"}}, {}]
    direct.fails(suite=suite, pairs=[["a", "b"]])
    broken, healthy = direct.results["tests"]
    assert (broken["status"], healthy["status"]) == ("failed", "pass")
    cause, consequence, *_ = broken["reasons"]
    assert "network device 'absent0' is not available" in cause
    assert "NIXL_ERR_BACKEND" in consequence
    record = json.loads((direct.latest / "logs" / broken["id"] / "attempt1/rank0.json").read_text())
    assert (record["exit_code"], record["env"]["UCX_NET_DEVICES"]) == (1, "absent0")


def test_no_worker_begins_before_the_controller_follows_one(direct, work_dir):
    direct.fails(stop_before="follow", env={"SOME_TOKEN": "hunter2hunter2"})
    time.sleep(1)
    spools = [path.read_text().splitlines() for path in work_dir.glob("*/records.jsonl")]
    stored = b"".join(path.read_bytes() for path in work_dir.glob("*node*/*") if path.is_file())
    direct.passes("cleanup")
    assert [[json.loads(line)["type"] for line in lines] for lines in spools] == [["joined"]] * 2
    assert b"hunter2" not in stored
