"""What only the real binary can show."""

import os

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.facts.engine import inspect_nixlbench
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.flags import FLAGS
from support.runs import NIXLBENCH, local_nodes

pytestmark = pytest.mark.skipif(not NIXLBENCH, reason="NIXLBENCH_BIN names no nixlbench")


@pytest.fixture
def real(bench):
    bench.inventory = local_nodes("a", "b")
    options = {"max_block_size": 4096, "num_iter": 16, "warmup_iter": 16}
    bench.variables.update(
        nixlops_engine="auto",
        nixlops_nixlbench_path=NIXLBENCH,
        nixlops_options=options,
        nixlops_pairs=[["a", "b"]],
    )
    return bench


def test_the_flag_table_has_every_flag_of_the_binary_with_its_default():
    flags = inspect_nixlbench(NIXLBENCH, os.environ)["flags"]
    assert flags.keys() <= FLAGS.keys()
    for name in flags.keys() - {"etcd_endpoints"}:
        default = FLAGS[name].default
        shown = f'"{default}"' if isinstance(default, str) else str(default).lower()
        assert flags[name].endswith(f"default: {shown}"), name


def test_multi_device_schemes_threads_and_the_etcd_runtime(real):
    suite = [
        {"op_type": "read", "check_consistency": True, "runtime_type": "etcd"},
        {"scheme": "onetomany", "mode": "mg", "num_target_dev": 2},
        {"scheme": "manytoone", "mode": "mg", "num_initiator_dev": 2},
        {"scheme": "tp", "mode": "mg", "num_initiator_dev": 2, "num_target_dev": 4},
        {"num_threads": 2, "enable_pt": False},
    ]
    real.passes(suite=suite)
    assert real.results["tests"][0]["runtime"] == "etcd"
    assert [len(test["rows"]) for test in real.results["tests"]] == [1] * 5


def test_four_processes(real):
    real.play(suite=[{"num_initiator_dev": 2, "num_target_dev": 2}])
    [test] = real.results["tests"]
    logs = [real.latest / log for log in test["ranks"][0]["logs"]]
    assert [(rank["node"], rank["exit_code"]) for rank in test["ranks"]] == [(n, 0) for n in "aabb"]
    if "Timeout waiting for reduction" in "".join(log.read_text() for log in logs):
        # Before 0.7.0 the sum works only if all ranks reach it within one second of the clock.
        assert (test["engine_version"][:4], test["status"]) == ("0.6.", "failed")
        assert "Timeout waiting for reduction" in test["reasons"][0]
    else:
        assert test["status"] == "pass"
        assert test["rows"][0]["aggregate_gb_s"] > 0


def test_a_checked_read_after_a_write_in_the_same_folder_passes(real, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    shared = {"backend": "POSIX", "filepath": disk, "check_consistency": True}
    real.inventory = local_nodes("a")
    real.passes(suite=[{**shared, "op_type": "WRITE"}, {**shared, "op_type": "READ"}], pairs="all")
    assert list(disk.iterdir()) == []
