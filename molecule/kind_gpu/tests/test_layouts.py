"""Further clusters.

The rules `all`, `each` and `even` only choose mounts, which tests/unit/test_kind.py checks. With
NIXLOPS_TEST_GPUS each gets a real cluster too, and that number says how many workers `each` makes.
"""

import json
import os
import sys
from pathlib import Path

import pytest
from support.containers import TESTBED, docker, run
from support.gpu_node import uuid
from support.kind_nodes import assert_has, clusters
from testbed.gpu_machine import set_gpus

EACH = int(os.environ.get("NIXLOPS_TEST_GPUS", "0"))
TEMPLATE = """
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    labels: {site: {{ site }}, last: {{ gpus[-1].uuid }}}
    extraMounts:
      - {hostPath: /dev/null, containerPath: /var/run/nvidia-container-devices/all}
"""
LAYOUTS = {
    "template": (3, {"control-plane": (["all"], [0, 1, 2])}),
    "all": (3, {"worker": (["all"], [0, 1, 2])}),
    "each": (EACH, {f"worker{n + 1 if n else ''}": ([n], [n]) for n in range(EACH)}),
    "even": (5, {"worker": ([0, 1], [0, 1]), "worker2": ([2, 3], [2, 3])}),
}


@pytest.fixture
def bench(bench, tmp_path):
    """Nothing here needs the scenario's own cluster, pods or a ready node."""
    bench.variables |= {
        "nixlops_gpu_stack": None,
        "nixlops_kind_wait": 0,
        "nixlops_kind_workers": 2,
        "nixlops_kubeconfig": tmp_path / "kubeconfig",
        "nixlops_toolkit_verify_image": None,
    }
    return bench


def test_retain_keeps_a_failed_cluster_and_purge_deletes_ours_alone(bench):
    ours = clusters() | {"kept"}
    labels = ["--label=io.x-k8s.kind.cluster=other", "--label=io.x-k8s.kind.role=control-plane"]
    docker("create", "--name=other-control-plane", *labels, "ubuntu:24.04", "sh")
    config = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\ncontainerdConfigPatches: ['[']"
    (bench.folder / "broken.yml").write_text(config)
    broken = {"kind_gpus": "none", "kind_config": "broken.yml"}
    bench.fails("kind", kind_name="gone", **broken)
    bench.fails("kind", kind_name="kept", kind_retain=True, **broken)
    assert clusters() == ours | {"other"}
    bench.passes("kind", kind_state="purged")
    assert f"Deleted: {', '.join(sorted(ours))}." in bench.output
    assert clusters() == {"other"}
    docker("rm", "other-control-plane")


@pytest.mark.parametrize("layout", LAYOUTS if EACH else ["template"])
def test_a_layout_gives_each_node_its_gpus_and_a_second_run_changes_nothing(bench, layout):
    count, expected = LAYOUTS[layout]
    others = clusters()
    set_gpus(TESTBED, count)
    settings = {"kind_name": layout, "kind_gpus": layout}
    if layout == "template":
        (bench.folder / "cluster.yml").write_text(TEMPLATE)
        bench.variables["site"] = "lab"
        settings |= {"kind_gpus": "none", "kind_config": "cluster.yml"}
    bench.passes("kind", **settings)
    for node, (requests, indexes) in expected.items():
        assert_has(f"{layout}-{node}", requests, indexes)
    assert ("is left over" in bench.output) == (layout == "even")
    if layout == "template":
        given_to_kubeadm = docker("exec", "template-control-plane", "cat", "/kind/kubeadm.conf")
        assert "site=lab" in given_to_kubeadm and f"last={uuid(2)}" in given_to_kubeadm
    bench.passes("kind", **settings)
    assert not bench.changed
    command = Path(sys.executable).with_name("nixlops"), "kind", "print-gpus", f"--name={layout}"
    printed = [(n["node"], [g["UUID"] for g in n["gpus"]]) for n in json.loads(run(*command))]
    assert printed == [(f"{layout}-{n}", list(map(uuid, own[1]))) for n, own in expected.items()]
    bench.passes("kind", kind_name=layout, kind_state="absent")
    assert clusters() == others
