"""The evidence of a transfer's path, from real workers on this machine."""

import pytest
from support.runs import NIXLBENCH


@pytest.mark.parametrize("engine", ["probe", *["nixlbench"] * bool(NIXLBENCH)])
def test_ucx_names_the_path_of_each_test_on_a_node_that_buffers_output(direct, engine, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    for host in direct.hosts.values():
        host["nixlops_env"]["UCX_TLS"] = "tcp,self"
    direct.passes(engine=engine, nixlbench_path=NIXLBENCH, judge_speed=False)
    tests = direct.results["tests"]
    assert [test["route"] and test["route"]["evidence"] for test in tests] == ["ucx"] * 4
    assert {(test["transport"], test["devices"]["initiator"]) for test in tests} == {("tcp", "lo")}
