import csv
from xml.etree import ElementTree

from support.runs import ENGINE, NIXLBENCH, Bench, processes_of

testinfra_hosts = ["local://"]


def test_read_and_write_pass_with_a_measured_row(results):
    assert (results["status"], results["engine"]) == ("pass", ENGINE)
    assert [test["op_type"] for test in results["tests"]] == ["READ", "WRITE"]
    for test in results["tests"]:
        [row] = test["rows"]
        assert (test["status"], row["block_size"]) == ("pass", 64 << 20)
        assert row["bandwidth_gb_s"] > 0


def test_the_verdict_says_what_it_does_not_cover(results):
    coverage = " ".join(results["coverage"])
    assert "fabric not tested" in coverage
    assert "VRAM tests skipped" in coverage


def test_every_rank_has_its_output_exit_code_and_command(host, run_folder, results):
    for test in results["tests"]:
        assert [rank["role"] for rank in test["ranks"]] == ["initiator", "target"]
        for rank in test["ranks"]:
            assert rank["exit_code"] is not None
            assert rank["command"]
            assert host.file(str(run_folder / rank["logs"][0])).size > 0


def test_csv_junit_and_system_information_are_stored(host, run_folder):
    with (run_folder / "results.csv").open() as table:
        assert [row["status"] for row in csv.DictReader(table)] == ["pass", "pass"]
    suite = ElementTree.parse(run_folder / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "0")
    node = run_folder / "nodes/localhost"
    assert (node / "uname.txt").read_text().strip() == host.check_output("uname -a")
    assert (node / "nvidia-smi-topo.txt").read_text()
    assert (node / "ibv_devinfo.txt").read_text()


def test_nothing_is_left(host, token):
    assert processes_of(token) == []
    assert [name for name in host.file("/tmp").listdir() if token in name] == []


def test_suite_ci_passes_and_shows_vram_as_skipped(host, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    bench = Bench(tmp_path)
    bench.passes(suite="ci", engine=ENGINE, nixlbench_path=NIXLBENCH, work_dir=work)
    tests = bench.results["tests"]
    executed = [test for test in tests if test["status"] != "skipped"]
    assert [(t["backend"], t["op_type"], t["status"], len(t["rows"])) for t in executed] == [
        (backend, operation, "pass", 9)
        for backend in ("UCX", "POSIX")
        for operation in ("READ", "WRITE")
    ]
    assert len(tests) - len(executed) == 6 + 8
    assert "skipped: 1 x UCX READ VRAM/VRAM" in bench.output
    assert host.file(str(work)).listdir() == []


def test_check_mode_prints_the_plan_and_changes_nothing(host, tmp_path):
    node = tmp_path / "node"
    node.mkdir()
    bench = Bench(tmp_path)
    bench.passes("full", "--check", nixlbench_path=NIXLBENCH, work_dir=node, cache_dir=node / "c")
    assert "Plan: 2 test(s) in 2 round(s) on 1 node(s)" in bench.output
    assert not bench.changed
    assert host.file(str(node)).listdir() == []
    assert not host.file(str(tmp_path / "results")).exists
