import json
import re

import pytest
from support.gpu_node import MISMATCH, GpuNode

FLEET = {
    "a": GpuNode(),
    "b": GpuNode(nic_firmware="28.39.1002"),
    "c": GpuNode(rates={2: 0, 5: 200}),
    "d": GpuNode(instead=MISMATCH),
}


@pytest.fixture
def with_gpus(bench, inventory, hosts, tmp_path):
    """Each host has its own mounts, so the stand-in can lie over its /sys."""
    for name, standin in FLEET.items():
        path = standin.install(tmp_path / name)
        inventory["nixl_nodes"]["hosts"][name]["nixlops_env"] = {"PATH": f"{path}:/usr/bin"}
        hosts[name].check_output("mount --bind %s /sys", str(tmp_path / name / "sys"))
    yield bench
    for host in hosts.values():
        host.check_output("umount /sys")


def test_preflight_names_the_odd_nodes_in_one_table_and_each_may_change_a_level(
    with_gpus, inventory
):
    bench = with_gpus
    bench.variables.update(nixlops_gpus="auto", nixlops_cuda_version="12.8")
    bench.fails("preflight")
    assert len(re.findall(r"^status +check +node +finding$", bench.output, re.M)) == 1
    failed = {(check["id"], check["node"]) for check in bench.checks if check["level"] == "fail"}
    assert failed == {("port-down", "c"), ("port-rate", "c"), ("driver-library", "d")}
    assert re.search(r"^warn +fleet-firmware +b .*28\.39\.1002.*Fix: ", bench.output, re.M)
    facts = json.loads((bench.latest / "nodes/c/inspection.json").read_text())["facts"]
    assert [port["rate_gbit_s"] for port in facts["stack"]["ports"]][4:7] == [400, 200, 400]

    nodes = inventory["nixl_nodes"]["hosts"]
    nodes["c"]["nixlops_checks"] = {"port-down": "waive", "port-rate": "warn"}
    nodes["b"]["nixlops_checks"] = {"fleet-firmware": "fail"}
    bench.fails("preflight", "--limit=a,b,c")
    assert (bench.level("port-down", "c"), bench.level("port-rate", "c")) == ("waived", "warn")
    named = [finding["nodes"] for finding in bench.results["findings"] if finding["nodes"]]
    assert named == [["b"]]
