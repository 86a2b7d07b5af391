"""A new cluster for each further layout. NIXLOPS_TEST_GPUS sets how many workers `each` makes."""

import json
import os
import sys
from pathlib import Path

import pytest
from support.containers import TESTBED, docker, run
from support.gpu_node import uuid
from support.kind_nodes import assert_has, clusters
from testbed.gpu_machine import set_gpus

EACH = int(os.environ.get("NIXLOPS_TEST_GPUS", "2"))
TEMPLATE = """
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    labels: {site: {{ site }}}
    extraMounts:
{% for gpu in gpus[1:] %}
      - {hostPath: /dev/null, containerPath: /var/run/nvidia-container-devices/{{ gpu.uuid }}}
{% endfor %}
"""
LAYOUTS = {
    "all": (3, {"worker": (["all"], [0, 1, 2])}),
    "each": (EACH, {f"worker{n + 1 if n else ''}": ([n], [n]) for n in range(EACH)}),
    "even": (5, {"worker": ([0, 1], [0, 1]), "worker2": ([2, 3], [2, 3])}),
    "template": (3, {"control-plane": ([uuid(1), uuid(2)], [1, 2])}),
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
    if "nixlops" in clusters():
        bench.passes("kind", kind_state="absent")
    return bench


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_each_node_its_gpus_and_a_second_run_changes_nothing(bench, layout):
    count, expected = LAYOUTS[layout]
    set_gpus(TESTBED, count)
    settings = {"kind_name": layout, "kind_gpus": layout}
    if layout == "template":
        (bench.folder / "cluster.yml").write_text(TEMPLATE)
        bench.variables["site"] = "lab"
        settings |= {"kind_gpus": "none", "kind_config": "cluster.yml"}
    bench.passes("kind", **settings)
    for node, (requests, indexes) in expected.items():
        assert_has(f"{layout}-{node}", requests, indexes)
    assert ("is left over" in bench.output) == (layout in ("even", "template"))
    bench.passes("kind", **settings)
    assert not bench.changed
    command = Path(sys.executable).with_name("nixlops"), "kind", "print-gpus", f"--name={layout}"
    printed = [(n["node"], [g["UUID"] for g in n["gpus"]]) for n in json.loads(run(*command))]
    assert printed == [(f"{layout}-{n}", list(map(uuid, own[1]))) for n, own in expected.items()]
    bench.passes("kind", kind_name=layout, kind_state="absent")
    assert clusters() == set()


def test_retain_keeps_a_failed_cluster_and_purge_deletes_ours_alone(bench):
    labels = ["--label=io.x-k8s.kind.cluster=other", "--label=io.x-k8s.kind.role=control-plane"]
    docker("create", "--name=other-control-plane", *labels, "ubuntu:24.04", "sh")
    config = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\ncontainerdConfigPatches: ['[']"
    (bench.folder / "broken.yml").write_text(config)
    broken = {"kind_gpus": "none", "kind_config": "broken.yml"}
    bench.fails("kind", kind_name="gone", **broken)
    bench.fails("kind", kind_name="kept", kind_retain=True, **broken)
    assert clusters() == {"other", "kept"}
    bench.passes("kind", kind_state="purged")
    assert "Deleted: kept." in bench.output
    assert clusters() == {"other"}
    docker("rm", "other-control-plane")
