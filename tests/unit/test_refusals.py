"""Bad input ends a run with its cause before any worker starts. The nodes are this machine."""

import socket

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import written
from support import standin_nixlbench
from support.in_process import InProcess
from support.runs import SMALL

from nixlops import NixlopsError


@pytest.fixture
def bench(tmp_path):
    binary = standin_nixlbench.install(tmp_path)
    return InProcess(
        tmp_path, nixlops_work_dir=tmp_path, nixlops_options=SMALL, nixlops_nixlbench_path=binary
    )


def refusal(bench, **settings):
    message = bench.fails(**settings)
    assert "start_worker" not in bench.steps
    return message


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
def test_bad_settings(bench, settings, message):
    assert message in refusal(bench, **settings)
    if "not enough memory" in message:
        short = [f for f in bench.results["findings"] if "not enough memory" in f["message"]]
        assert [node for finding in short for node in finding["nodes"]] == ["a", "b"]


def test_an_unreachable_etcd(bench):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot use etcd at http://{endpoint}" in refusal(bench, etcd_endpoint=endpoint)
    assert bench.results["status"] == "error"


def test_an_existing_file_is_not_overwritten(bench, tmp_path):
    (tmp_path / "data").write_text("mine")
    options = {"backend": "POSIX", "filenames": tmp_path / "data"}
    assert "set nixlops_overwrite_files=true" in refusal(bench, options=options)


def test_a_limit_that_leaves_one_end_of_a_link(bench):
    assert "--limit leaves only a of 2 nodes" in refusal(bench, limit=["a"])
    assert not (bench.folder / "results").exists()


def test_a_run_wide_setting_may_not_differ_between_hosts(fake):
    fake.hosts["c"] = {"nixlops_suite": "ci"}
    told = fake.fails("preflight")
    assert "c: nixlops_suite or nixlops_options differs from the first node's" in told


def test_cleanup_without_the_runs_hosts_does_not_claim_success(fake):
    fake.passes("deploy")
    fake.hosts = {"controller": {"_nixlops_stands_in": True}}
    assert "the inventory has no nodes" in fake.fails("cleanup")


def test_a_broken_driver_fails_preflight_and_the_other_nodes_are_planned(bench, tmp_path):
    smi = tmp_path / "broken/nvidia-smi"
    smi.parent.mkdir()
    smi.write_text("#!/bin/sh\necho 'Driver/library version mismatch'; exit 18\n")
    smi.chmod(0o755)
    broken = {"nixlops_gpus": "auto", "nixlops_env": {"PATH": str(smi.parent)}}
    bench.hosts = {"a": broken, "b": {}, "c": {}}
    bench.fails("preflight")
    assert "Plan: 4 test(s) in 4 round(s) on 2 node(s)" in bench.output
    assert "broken GPU driver: nvidia-smi failed: Driver/library version" in bench.told


def test_a_broken_driver_fails_its_node_and_the_others_are_tested(fake):
    broken = {"devices": [], "error": "nvidia-smi failed", "fault": "mismatch"}
    fake.fleet.facts["a"] = {"gpus": broken}
    fake.fails(gpus="auto")
    assert list(fake.statuses.values()) == ["pass"] * 6
    [finding] = fake.results["findings"]
    assert (fake.results["status"], finding["nodes"]) == ("fail", ["a"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("nixlops_expected_gb_s = 50", "write -e nixlops_expected_gb_s=value"),
        ("nixlops_expected_gb_s: 50", "write -e nixlops_expected_gb_s=value"),
        ("vars.yml", "write -e @vars.yml"),
    ],
)
def test_an_argument_that_sets_nothing_is_refused(argument, message):
    with pytest.raises(NixlopsError, match=message):
        written.check_extra_variables({"_raw_params": argument})
