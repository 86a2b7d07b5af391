"""GPUs and NICs exist here only as numbers in a node's status, where a device plugin puts them."""

import json

import pytest
from support.cluster import NODES, kubectl
from support.containers import docker, read
from support.gpu_node import GpuNode
from support.runs import wait_until

A, B, C = NODES
SMALL_PODS = {"cpu": 1, "memory": "1Gi"}


def offer(node, resources):
    patch = json.dumps({"status": {"capacity": resources, "allocatable": resources}})
    kubectl("patch", "node", node, "--subresource=status", "--type=merge", f"--patch={patch}")


def checks(bench, level):
    found = read(bench.latest / "cluster.json")["checks"]
    assert all(check["fix"] for check in found if check["level"] != "pass")
    return {(c["id"], c["node"]): c["message"] for c in found if c["level"] == level}


@pytest.fixture
def gpus(bench):
    bench.variables["nixlops_pod_profile"] = "tcp"
    resources = {"nvidia.com/gpu": "1", "rdma/site_name": "8", "vpc.amazonaws.com/efa": "4"}
    for node in NODES:
        offer(node, resources)
    yield
    for node in NODES:
        offer(node, dict.fromkeys(resources))


def test_a_cluster_without_gpus_fails_unless_that_is_expected(bench):
    bench.fails("preflight", gpus="auto")
    assert {name for name, _ in checks(bench, "fail")} == {"gpu-nodes", "gpu-operator", "node"}
    assert "nixlops_gpus=none" in bench.told


def test_pods_claim_every_nic_for_their_rails_and_stay_for_retests(bench, gpus, namespace):
    efa = "vpc.amazonaws.com/efa"
    settings = {"rails": "eth0", "rdma_resource": efa, "suite": [{"start_block_size": "4MiB"}]}
    bench.fails("deploy", expected_gb_s=1000, **settings)
    pods = namespace.get("pods", "--selector=app=nixl-benchmark")
    namespace.kubectl("wait", "--for=condition=Complete", "jobs", "--all", "--timeout=60s")
    bench.passes("cleanup")
    assert [pod["spec"]["containers"][0]["resources"]["limits"][efa] for pod in pods] == ["4"] * 3
    assert [finding["kind"] for finding in bench.results["findings"]] == ["cluster"]
    assert [(t["status"], t["rail"]) for t in bench.results["retests"]] == [("slow", 0)] * 3


def test_a_rendered_file_tests_each_gpu_in_turn(bench, gpus, namespace):
    for node in (A, B):
        offer(node, {"nvidia.com/gpu": "2"})
    bench.passes(
        steps="render",
        gpus="auto",
        rdma_resource="rdma/site_name",
        pod_resources=SMALL_PODS,
        node_selector=f"kubernetes.io/hostname in ({A},{B})",
        pairs=[[A, B]],
        suite=[{"start_block_size": "4MiB"}],
    )
    file = bench.latest / "manifests/nixlbench-x86_64.yaml"
    kubectl("apply", "--filename", file)
    namespace.kubectl("wait", "--for=condition=Complete", "jobs", "--all", "--timeout=200s")
    log = namespace.kubectl("logs", namespace.pod_on(A))
    kubectl("delete", "--filename", file)
    assert log.endswith("PASS: 2 of this worker's 2 test(s)\n")


def test_a_device_plugin_alone_passes_and_a_pod_that_gets_no_gpu_does_not(bench, gpus):
    bench.fails(gpus="auto", pod_resources=SMALL_PODS)
    assert checks(bench, "fail") == {}
    assert checks(bench, "warn").keys() == {("storage-class", None), ("fabric", None)}
    assert "its container sees 0 of the 1 GPU(s)" in bench.told
    assert (bench.results["status"], bench.results["tests"]) == ("error", [])
    assert bench.results["bad_nodes"] == []


def test_preflight_with_workers_measures_nothing_and_leaves_nothing(bench):
    bench.passes("preflight", preflight_workers=True)
    assert {check["node"] for check in bench.checks} == set(NODES)
    assert "Plan: 12 test(s)" in bench.output and "Nothing was measured" in bench.output


def test_each_worker_inspects_its_node_from_inside_its_pod(bench, gpus, tmp_path):
    lost = "echo 'Unable to determine the device handle for GPU0000:07:00.0: GPU is lost'"
    old = GpuNode(gpus=1, driver="570.148.08", cuda="12.8")
    for node, standin in {A: GpuNode(gpus=1), B: GpuNode(gpus=1, instead=lost), C: old}.items():
        standin.install_smi(tmp_path / node)
        docker("cp", f"{tmp_path / node}/usr", f"{node}:/opt/gpu")
    as_on_gke = {"name": "gpu", "mountPath": "/usr/local/nvidia"}
    worker = {"name": "worker", "volumeMounts": [as_on_gke]}
    bench.fails(
        "preflight",
        preflight_workers=True,
        gpus="auto",
        cuda_version="13.0",
        pod_resources=SMALL_PODS,
        pod_spec={
            "containers": [worker],
            "volumes": [{"name": "gpu", "hostPath": {"path": "/opt/gpu"}}],
        },
    )
    failed = {(check["id"], check["node"]) for check in bench.checks if check["level"] == "fail"}
    assert failed == {("gpu-lost", B), ("cuda-driver", C)}
    assert (bench.level("cuda-driver", A), bench.level("fleet-driver", C)) == ("pass", "warn")
    stack = read(bench.latest / "nodes" / A / "inspection.json")["facts"]["stack"]
    assert (stack["in_container"], stack["driver"]["cuda"]) == (True, "13.0")


@pytest.mark.parametrize(
    ("profile", "resource"),
    [
        ("infiniband", "rdma/site_name"),
        ("roce", "rdma/site_name"),
        ("auto", "vpc.amazonaws.com/efa"),
    ],
)
def test_the_api_server_admits_each_profile(bench, gpus, profile, resource):
    bench.play("preflight", gpus=1, engine="nixlbench", pod_profile=profile)
    assert ("admission", None) in checks(bench, "pass")
    assert read(bench.latest / "cluster.json")["rdma_resource"] == resource


def test_all_findings_come_at_once(bench, namespace, gpus):
    crashing = ["--image=registry.k8s.io/pause:3.10", "--labels=app=gpu-operator", "--command"]
    holds_gpu = {"name": "operator", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    overrides = json.dumps({"spec": {"nodeName": A, "containers": [holds_gpu]}})
    overriding = [f"--overrides={overrides}", "--override-type=strategic"]
    namespace.kubectl("run", "operator", *overriding, *crashing, "--", "busybox", "false")
    wait_until(lambda: "CrashLoopBackOff" in namespace.kubectl("get", "pods"))
    namespace.enforce("baseline")
    kubectl("taint", "node", B, "repair=yes:NoSchedule")
    offer(C, {"rdma/site_name": "0"})
    try:
        bench.fails(
            gpus=1, pod_profile="infiniband", pod_resources=SMALL_PODS, architectures="arm64"
        )
    finally:
        kubectl("taint", "node", B, "repair-")
        namespace.kubectl("delete", "pod", "operator")
    failed = checks(bench, "fail")
    assert f"not ready: {namespace.name}/operator" in failed.pop(("gpu-operator", None))
    assert "IPC_LOCK" in failed.pop(("admission", None))
    assert failed == {
        ("resources", A): f"nvidia.com/gpu: 1 needed, 0 free; {namespace.name}/operator holds 1",
        ("node", B): "has the taint repair=yes:NoSchedule",
        ("resources", C): "rdma/site_name: 1 needed, 0 free",
        **{("image", node): "no image is built for x86_64" for node in NODES},
    }


def test_an_account_without_rights_is_told_which_it_lacks(bench, namespace, tmp_path):
    bench.fails("preflight", gpus="auto", kubeconfig=namespace.kubeconfig("default", tmp_path))
    failed = checks(bench, "fail")
    assert failed.keys() == {("permissions", None), ("node", None)}
    assert "create jobs" in failed["permissions", None]
    assert checks(bench, "warn")["gpu-operator", None] == "not checked: forbidden"


def test_a_typo_in_the_overlay_or_namespace_is_refused(bench):
    bench.fails("preflight", pod_spec={"hostNetwrok": True})
    assert 'unknown field "spec.hostNetwrok"' in bench.told
    bench.fails("preflight", namespace="nowhere")
    assert "kubectl create namespace nowhere" in bench.told


def test_kind_leaves_a_cluster_of_another_size_alone(bench):
    bench.fails("kind", kind_workers=2)
    assert "has 3 worker(s); delete it with nixlops_kind_state=absent first" in bench.output
    assert len(kubectl("get", "nodes", "--output=name").split()) == 4
