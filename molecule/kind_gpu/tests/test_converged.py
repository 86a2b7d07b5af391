"""The scenario's own cluster, with explicit devices and the stand-in chart."""

import json
import sys
from pathlib import Path

import pytest
from support.cluster import KUBECONFIG, kubectl, offered
from support.containers import TESTBED, docker, run
from support.gpu_node import uuid
from support.kind_nodes import assert_has, clusters, device_nodes
from support.runs import wait_until
from support.web import serve
from testbed.gpu_machine import GPUS

A, B = "nixlops-worker", "nixlops-worker2"
OFFERED = {A: (2, 2), B: (1, 1)}


def releases():
    listed = json.loads(run("helm", f"--kubeconfig={KUBECONFIG}", "list", "-A", "--output=json"))
    return [(release["name"], release["revision"]) for release in listed]


def converge(bench):
    """From wherever another test has left it."""
    for name, _ in releases() if "nixlops" in clusters() else ():
        run(
            "helm", f"--kubeconfig={KUBECONFIG}", "uninstall", f"--namespace={name}", name, "--wait"
        )
    bench.passes("kind")


@pytest.fixture(autouse=True)
def cluster(bench):
    if "nixlops" not in clusters():
        converge(bench)


@pytest.fixture
def with_plugin(bench):
    if "nvidia-device-plugin" not in dict(releases()):
        converge(bench)


@pytest.fixture
def as_converged(bench):
    if releases() != [("nvidia-device-plugin", "1")]:
        converge(bench)


def test_each_node_has_its_own_gpus_and_the_plugin_offers_them(as_converged):
    assert_has(A, ["0", uuid(3)], [0, 3])
    assert_has(B, ["2"], [2])
    assert_has("nixlops-control-plane", [], [])
    labelled = kubectl("get", "nodes", "--selector=nvidia.com/gpu.present=true", "--output=name")
    assert labelled.split() == [f"node/{A}", f"node/{B}"]
    assert kubectl("get", "runtimeclass/nvidia", "--output=jsonpath={.handler}") == "nvidia"
    assert 'default_runtime_name = "runc"' in docker("exec", A, "containerd", "config", "dump")
    assert (offered(), releases()) == (OFFERED, [("nvidia-device-plugin", "1")])
    assert kubectl("get", "jobs", "--all-namespaces", "--output=name") == ""


def test_the_gpus_are_printed_as_nvkind_does(bench):
    def gpus(*indexes):
        return [
            {"Index": str(own), "Name": "Stand-in H100", "UUID": uuid(index)}
            for own, index in enumerate(indexes)
        ]

    expected = json.dumps([{"node": A, "gpus": gpus(0, 3)}, {"node": B, "gpus": gpus(2)}], indent=4)
    assert run(Path(sys.executable).with_name("nixlops"), "kind", "print-gpus") == expected + "\n"
    bench.passes("kind", kind_state="listed")
    assert expected in bench.output and not bench.changed
    assert f"nixlops  nixlops  2        0        0,{uuid(3)} | 2" in bench.output


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        (
            {"kind_name": "new", "kind_gpus": [[0, 9], [uuid(0)]]},
            "new-worker: there is no GPU '9': this machine has indexes 0 to 4; see nvidia-smi -L; "
            "GPU 0 is given to new-worker and again to new-worker2",
        ),
        ({"kind_gpus": [[0], [2]]}, f"has GPU 0, {uuid(3)} in {A}; delete it"),
    ],
)
def test_a_wrong_layout_creates_nothing(bench, settings, told):
    bench.fails("kind", **settings)
    assert told in bench.output
    assert clusters() == {"nixlops"}


def test_a_docker_that_ignores_the_mounts_is_named_before_a_cluster_is_made(bench):
    root = Path("/proc", (TESTBED / "pid").read_text(), "root")
    settings = root / "etc/nvidia-container-runtime/config.toml"
    stock = settings.read_text()
    settings.write_text("")
    try:
        bench.fails("kind", kind_name="new", kind_gpus="all")
    finally:
        settings.write_text(stock)
    assert "asks for all GPUs by a mount does not get this machine's 5" in bench.output
    assert "The kind cluster nixlops has GPU 0, 2, 3 too." in bench.output
    assert clusters() == {"nixlops"}


def test_extra_variables_cannot_lead_the_toolkit_role_to_this_machine(bench):
    bench.fails("kind", "--check", "-e", "ansible_connection=local")
    assert "run kind.yml without -e ansible_connection" in bench.output


def test_a_rerun_repairs_a_restarted_node(bench, as_converged):
    docker("restart", "--time=2", A)
    assert len(device_nodes(A)) == GPUS
    bench.passes("kind")
    assert bench.changed and "GPU 1, 4 of this machine is left over" in bench.output
    assert_has(A, ["0", uuid(3)], [0, 3])
    wait_until(lambda: offered() == OFFERED)
    assert releases() == [("nvidia-device-plugin", "1")]


def test_a_pod_that_gets_no_gpu_fails_the_install(bench, with_plugin):
    handler = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    kubectl("apply", "--filename=-", stdin=json.dumps({**handler, "metadata": {"name": "plain"}}))
    bench.fails(
        "gpu_stack",
        runtime_class="plain",
        gpu_stack_values={"runtimeClassName": "nvidia"},
        node_selector=f"kubernetes.io/hostname={B}",
    )
    assert f"{B}: its pod" in bench.output and "nixlops_runtime_class" in bench.output


def test_the_operator_takes_the_place_of_the_plugin_only_on_request(bench, with_plugin, tmp_path):
    chart = tmp_path / "gpu-operator"
    run("cp", "-R", TESTBED / "chart", chart)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: gpu-operator\nversion: v26.7.0\n")
    run("helm", "package", f"--destination={tmp_path}", chart)
    run("helm", "repo", "index", tmp_path)
    with serve(lambda request: (200, {}, (tmp_path / request.path[1:]).read_bytes())) as host:
        url = f"http://{host}"
        operator = {"gpu_stack": "operator", "gpu_stack_chart": None, "gpu_stack_repository": url}
        bench.fails("gpu_stack", **operator)
        assert "nvidia-device-plugin is there; remove it" in bench.output
        bench.passes("gpu_stack", gpu_stack_state="absent")
        assert (offered(), releases()) == ({}, [])
        bench.passes("gpu_stack", **operator)
    assert (offered(), releases()) == (OFFERED, [("gpu-operator", "1")])
    assert bench.output.count("pass    gpu-pod") == 2
    asked = ("get", "values", "gpu-operator", "--namespace=gpu-operator", "--output=json")
    values = json.loads(run("helm", f"--kubeconfig={KUBECONFIG}", *asked))
    assert values["driver"] == values["toolkit"] == {"enabled": False}


def test_a_release_of_someone_else_is_only_checked(bench):
    before = releases()
    [(name, _)] = before
    secrets = ["secrets", f"--namespace={name}", "--selector=owner=helm"]
    [stored, *_] = json.loads(kubectl("get", *secrets, "--output=json"))["items"]
    mark = stored["metadata"]["labels"]["nixlops.bench/helm"]
    kubectl("label", *secrets, "nixlops.bench/helm-")
    try:
        for state in ("absent", "present"):
            bench.passes("gpu_stack", gpu_stack_state=state)
            assert not bench.changed
    finally:
        kubectl("label", *secrets, f"nixlops.bench/helm={mark}")
    assert f"since the Helm release {name}/{name} is there" in bench.output
    assert (releases(), bench.output.count("pass    gpu-pod")) == (before, 2)
