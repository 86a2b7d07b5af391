import json
import socket

import pytest
from support.runs import local_nodes


def one_message(bench, message):
    """The playbook failed in one task, with this message, before any worker started."""
    [failure] = [line for line in bench.output.splitlines() if line.startswith("fatal:")]
    assert message in failure
    assert "Start the workers" not in bench.output


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"suite": "fast"}, "nixlops_suite is 'fast'; use one of quick, ci, sweep"),
        ({"options": {"start_batch_size": 8, "max_batch_size": 4}}, "the sweep is empty"),
        ({"options": {"total_buffer_size": "1MiB"}}, "total_buffer_size (1 MiB) is too small"),
        ({"options": {"num_itre": 1}}, "unknown flag num_itre (did you mean num_iter?)"),
        ({"options": {"total_buffer_size": "500TiB"}}, "not enough memory"),
        (
            {"nixlbench_path": "/no/nixlbench"},
            "a, b: the same error on 2 nodes: /no/nixlbench is not an executable file",
        ),
        ({"nixlbench_path": "/bin/true"}, "does not list nixlbench's flags"),
        ({"engine": "probe", "probe_python": "/no/python"}, "/no/python: No such file"),
        ({"etcd_host": "c"}, "nixlops_etcd_host c is not a healthy node"),
    ],
)
def test_bad_settings(standin, settings, message):
    standin.inventory = local_nodes("a", "b")
    standin.fails(**settings)
    one_message(standin, message)
    if "not enough memory" in message:
        short = [f for f in standin.results["findings"] if "not enough memory" in f["message"]]
        assert [node for finding in short for node in finding["nodes"]] == ["a", "b"]


def test_an_unreachable_etcd(standin):
    standin.inventory = local_nodes("a", "b")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"127.0.0.1:{closed.getsockname()[1]}"
        standin.fails(etcd_endpoint=endpoint)
    one_message(standin, f"cannot use etcd at http://{endpoint}")
    assert standin.results["status"] == "error"


@pytest.mark.parametrize(
    ("inventory", "limit", "message"),
    [
        ({"nixl_nodes": {}}, [], "the inventory has no nodes"),
        ({"other": {"hosts": {"a": {}}}}, [], "the inventory has no nodes"),
        ({"nixl_nodes": {}}, ["--limit", "a"], "the inventory has no nodes"),
        ({**local_nodes("a"), "other": {"hosts": {"x": {}}}}, ["--limit", "x"], "leaves no nodes"),
        (local_nodes("a", "b"), ["--limit", "localhost"], "no hosts to target"),
        (local_nodes("a", "b"), ["--limit", "a"], "--limit leaves only a of 2 nodes"),
    ],
)
def test_an_inventory_that_tests_nothing(bench, inventory, limit, message):
    bench.inventory = inventory
    bench.fails("full", *limit)
    assert message in bench.output
    assert not (bench.folder / "results").exists()


def test_cleanup_without_the_runs_hosts_does_not_claim_success(standin):
    standin.passes("deploy")
    inventory, standin.inventory = standin.inventory, {"nixl_nodes": {}}
    standin.fails("cleanup")
    assert "the inventory has no nodes" in standin.output
    standin.inventory = inventory
    standin.passes("cleanup")


def test_a_broken_driver_fails_its_node_and_the_others_are_tested(bench, tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho 'Driver/library version mismatch'; exit 18\n")
    smi.chmod(0o755)
    bench.inventory = local_nodes("a", "b", "c", nixlops_gpus="none")
    broken = {"nixlops_gpus": "auto", "nixlops_env": {"PATH": str(tmp_path)}}
    bench.inventory["nixl_nodes"]["hosts"]["a"] = broken
    del bench.variables["nixlops_gpus"]
    bench.fails()
    assert bench.statuses == {("b", "c"): "pass", ("c", "b"): "pass"}
    [finding] = bench.results["findings"]
    assert (bench.results["status"], finding["nodes"]) == ("fail", ["a"])
    assert "broken GPU driver: nvidia-smi failed: Driver/library version" in finding["message"]
    bench.fails("preflight")


def test_a_run_wide_setting_may_not_differ_between_hosts(bench):
    bench.inventory = local_nodes("a", "b", "c")
    bench.inventory["nixl_nodes"]["hosts"]["c"] = {"nixlops_suite": "ci"}
    bench.fails("preflight")
    assert "c: nixlops_suite or nixlops_options differs from the first node's" in bench.output


def test_a_misspelt_variable_of_any_host_is_refused(bench):
    bench.inventory = local_nodes("a", "b")
    bench.inventory["nixl_nodes"]["hosts"]["b"] = {"nixlops_expected_gbs": 50}
    bench.fails()
    one_message(bench, "(did you mean nixlops_expected_gb_s?)")
    assert not (bench.folder / "results").exists()


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("nixlops_expected_gb_s = 50", "write -e nixlops_expected_gb_s=value"),
        ("nixlops_expected_gb_s: 50", "write -e nixlops_expected_gb_s=value"),
        ("vars.yml", "write -e @vars.yml"),
    ],
)
def test_an_argument_that_sets_nothing_is_refused(bench, argument, message):
    bench.fails("full", "-e", argument)
    one_message(bench, message)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rack2.yml", "nixl_nodes:\n\thosts: {c: {}}\n", "line 2 is indented with a tab"),
        ("rack2.ini", "\ufeff[nixl_nodes]\nc\n", "byte order mark"),
        ("rack2.txt", "[nixl_nodes]\nc\n", "for its ending"),
    ],
)
def test_an_inventory_file_that_would_be_dropped_is_refused(bench, tmp_path, name, text, message):
    bench.inventory = tmp_path / "cluster"
    bench.inventory.mkdir()
    (bench.inventory / "rack1.json").write_text(json.dumps(local_nodes("a", "b")))
    (bench.inventory / name).write_text(text)
    bench.fails()
    one_message(bench, message)
    assert name in bench.output and not (bench.folder / "results").exists()


def test_an_existing_file_is_not_overwritten(standin, tmp_path):
    (tmp_path / "data").write_text("mine")
    standin.fails(options={"backend": "POSIX", "filenames": tmp_path / "data"})
    one_message(standin, "set nixlops_overwrite_files=true")
