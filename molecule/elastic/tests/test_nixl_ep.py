"""NIXL's own test. nixl_ep, its elastic.py and nvidia-smi are stand-ins."""

import json
from pathlib import Path

import pytest
from support import standin_elastic
from support.gpu_node import GpuNode


@pytest.fixture
def with_ep(bench):
    script, packages = standin_elastic.install(bench.folder)
    path = GpuNode(gpus=4).install_smi(bench.folder)
    bench.variables.update(
        nixlops_gpus=4,
        nixlops_elastic_plans="expansion_fault_contraction",
        nixlops_elastic_require_ep=True,
        nixlops_elastic_script=script,
        nixlops_elastic_tests=["nvlink", "rdma"],
        nixlops_env={"PATH": f"{path}:/usr/bin", "PYTHONPATH": packages, "UCX_NET_DEVICES": "lo"},
    )
    return bench


def test_the_nvlink_pass_runs_as_in_nixls_ci_and_rdma_needs_a_port(with_ep):
    with_ep.passes("elastic")
    nvlink, rdma = with_ep.results["tests"]
    log = (with_ep.latest / nvlink["ranks"][0]["logs"][0]).read_text()
    arguments, env = json.loads(log.partition("called with")[2].splitlines()[0])

    assert {"--num-processes=4", "--validate-phase-failures", "--num-tokens=256"} <= set(arguments)
    assert env == {"UCX_TLS": "^rc_gda"}
    assert (nvlink["status"], nvlink["engine"]) == ("pass", "nixl_ep")
    assert [phase["gb_s"] for phase in nvlink["elastic"]["phases"]] == [40.5 + n for n in range(6)]
    ports = Path("/sys/class/infiniband").glob("*/ports/*/state")
    if not any("ACTIVE" in state.read_text() for state in ports):
        assert (rdma["status"], rdma["reasons"]) == ("skipped", ["no RDMA port is active"])


def test_a_test_that_hangs_is_stopped_at_its_deadline(with_ep):
    with_ep.variables["nixlops_env"]["STANDIN_FAULT"] = "hang"
    with_ep.fails("elastic", elastic_timeout=2, elastic_tests="nvlink")
    [test] = with_ep.results["tests"]
    assert (test["status"], test["reasons"][0]) == ("timeout", "no end within 2 s")


def test_a_missing_nixl_ep_fails_where_it_is_required(bench):
    bench.fails("elastic", elastic_require_ep=True, elastic_tests="nvlink")
    assert bench.results["status"] == "fail"
    assert "has no nixl_ep, and nixlops_elastic_require_ep is set" in bench.told
