"""Three workers with two fake GPUs each."""

import json
import re
import urllib.request

import pytest
from support import prometheus
from support.cluster import NODES, kubectl, offered
from support.containers import SCENARIO_RUN, docker, read, run
from support.runs import read_results, wait_until

A, B, C = NODES
NAMESPACE = "nixlops-fake-gpu"
HEALTHY = dict.fromkeys(NODES, (2, 2))
DEVICES = {(node, device) for node in NODES for device in ("card0", "card1")}


def own(*arguments, stdin=None):
    return kubectl(f"--namespace={NAMESPACE}", *arguments, stdin=stdin)


def pods(part):
    selector = f"--selector=app.kubernetes.io/component={part}"
    return json.loads(own("get", "pods", selector, "--output=json"))["items"]


def running_workloads():
    """The node and the device of each, by its pod."""
    found = {}
    for pod in pods("workload"):
        name, has_started = pod["metadata"]["name"], pod["status"]["phase"] == "Running"
        if has_started and (told := re.match(r"running on (\S+)", own("logs", name))):
            found[name] = (pod["spec"]["nodeName"], told[1])
    return found


def scrape(pod):
    with urllib.request.urlopen(f"http://{pod['status']['podIP']}:9400/metrics") as response:
        return response.read().decode()


@pytest.fixture
def healthy(bench):
    """As the scenario's converge has left them, with routes to the pods from the testbed."""
    if offered() != HEALTHY:
        bench.passes("fake_gpu")
    for pod in pods("exporter"):
        node = pod["status"]["hostIP"]  # the node at X.X.X.N has the pods of 10.244.N.0/24
        run("ip", "route", "replace", f"10.244.{node.split('.')[-1]}.0/24", "via", node)


def test_the_run_claimed_a_gpu_a_worker_measured_host_memory_and_says_so(healthy):
    results = read_results(SCENARIO_RUN)
    assert results["status"] == "pass"
    measured = {
        (t["initiator"], t["initiator_seg_type"], t["target_seg_type"]) for t in results["tests"]
    }
    assert measured == {(node, "DRAM", "DRAM") for node in NODES}
    said = f"The GPUs of {A}, {B}, {C} were fake"
    assert (
        said in " ".join(results["coverage"]) and said in (SCENARIO_RUN / "report.html").read_text()
    )
    for node in NODES:
        [container] = read(SCENARIO_RUN / "nodes" / node / "pod.json")["status"][
            "containerStatuses"
        ]
        assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert offered() == HEALTHY
    labelled = kubectl("get", "nodes", "--selector=nixlops.bench/fake-gpus=true", "--output=name")
    assert labelled.split() == [f"node/{node}" for node in NODES]


def test_six_pods_get_a_device_each_a_seventh_waits_and_prometheus_follows(
    bench, healthy, tmp_path
):
    with prometheus.scraping(tmp_path, own("get", "endpointslices", "-ojson")) as ask:
        idle = dict.fromkeys(DEVICES, 0)
        wait_until(lambda: ask("DCGM_FI_DEV_GPU_UTIL") == idle)
        bench.passes("fake_gpu", fake_gpu_workload="60:0:0", fake_gpu_workload_pods=7)
        wait_until(
            lambda: [pod["status"]["phase"] for pod in pods("workload")].count("Running") == 6
        )
        wait_until(lambda: len(running_workloads()) == 6)
        assert set(running_workloads().values()) == DEVICES
        [waiting] = (pod for pod in pods("workload") if pod["status"]["phase"] == "Pending")
        assert "Insufficient nvidia.com/gpu" in waiting["status"]["conditions"][0]["message"]
        wait_until(lambda: ask("DCGM_FI_DEV_GPU_UTIL") == dict.fromkeys(DEVICES, 60))
        assert set(ask("fake_gpu_power_watts").values()) == {20 + 280 * 0.6}
        for pod in pods("exporter"):
            run("promtool", "check", "metrics", stdin=scrape(pod))

        bench.passes("fake_gpu", fake_gpu_workload="90:10:12")
        own("wait", "--for=condition=Complete", "jobs", "--all", "--timeout=120s")
        [pod] = pods("workload")
        loaded = (pod["spec"]["nodeName"], own("logs", pod["metadata"]["name"]).split()[-1])
        wait_until(lambda: ask("DCGM_FI_DEV_GPU_UTIL") == idle)
        peaks = ask("max_over_time(DCGM_FI_DEV_GPU_UTIL[10m])")
        assert 85 <= peaks.pop(loaded) <= 95
        assert set(peaks.values()) == {60}


def test_the_plugin_registers_again_after_a_kubelet_restart(healthy):
    [pod] = (p["metadata"]["name"] for p in pods("plugin") if p["spec"]["nodeName"] == A)

    def registrations():
        log = docker("exec", A, "sh", "-c", f"cat /var/log/pods/*{pod}*/plugin/*.log")
        return log.count("registered nvidia.com/gpu")

    before = registrations()
    docker("exec", A, "systemctl", "restart", "kubelet")
    wait_until(lambda: registrations() == before + 1)
    wait_until(lambda: offered() == HEALTHY)


def test_malformed_input_is_refused_by_its_field_and_the_exporter_serves_on(bench, healthy):
    bench.fails("fake_gpu", fake_gpu_device_type={"MetricLimits": {"power": {"Max": "much"}}})
    assert "nixlops_fake_gpu_device_type.MetricLimits.power.Max is 'much'" in bench.output
    assert not bench.changed

    exporter = pods("exporter")[0]
    name, workload = exporter["metadata"]["name"], {"Name": "x", "Profile": [{"Load": 101}]}
    client = ["python3", "-m", "fake_gpu", "workload", f"--json={json.dumps(workload)}"]
    with pytest.raises(AssertionError, match=r"workload\.Profile\[0\]\.Load is 101"):
        own("exec", name, "--", *client)

    def configure(text, is_refused):
        patch = json.dumps({"data": {"config.json": text}})
        own("patch", "configmap", NAMESPACE, f"--patch={patch}")
        own("annotate", "--overwrite", "pod", name, f"hasten={is_refused}")
        wait_until(lambda: f"nixlops_fake_gpu_config_refused {is_refused:d}" in scrape(exporter))

    sound = json.loads(own("get", "configmap", NAMESPACE, "--output=json"))["data"]["config.json"]
    try:
        configure(json.dumps({"count": "two"}), True)
        wait_until(lambda: "config.count is 'two'" in own("logs", name))
        assert scrape(exporter).count("DCGM_FI_DEV_GPU_UTIL{") == 2
    finally:
        configure(sound, False)
    assert pods("exporter")[0]["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_node_with_real_gpus_is_refused(bench):
    kubectl("label", "node", B, "nvidia.com/gpu.present=true")
    try:
        bench.fails("fake_gpu", fake_gpu_count=4)
    finally:
        kubectl("label", "node", B, "nvidia.com/gpu.present-")
    assert f"{B} has real GPUs" in bench.output and not bench.changed


def test_preflight_names_the_node_with_an_unhealthy_device(bench):
    bench.passes("fake_gpu", fake_gpu_unhealthy={B: [1]})
    assert offered() == HEALTHY | {B: (2, 1)}
    bench.fails("preflight")
    assert bench.results["bad_nodes"] == [B]
    assert "1 of its 2 nvidia.com/gpu are unhealthy" in bench.told


def test_another_resource_name_a_service_monitor_and_the_removal(bench):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "scope": "Namespaced",
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    kubectl("apply", "--filename=-", stdin=json.dumps(definition))
    own("create", "configmap", "bystander")
    intel = "gpu.intel.com/i915"
    bench.passes("fake_gpu", gpu_resource=intel, fake_gpu_count=3, fake_gpu_shares=2)
    assert (offered(), offered(intel)) == ({}, dict.fromkeys(NODES, (6, 6)))
    [monitor] = json.loads(own("get", "servicemonitors", "--output=json"))["items"]
    selector = ",".join(map("=".join, monitor["spec"]["selector"]["matchLabels"].items()))
    ports = own("get", "services", f"-l{selector}", "--output=jsonpath={..ports[*].name}")
    assert ports == monitor["spec"]["endpoints"][0]["port"]

    bench.passes("fake_gpu", fake_gpu_state="absent")
    assert offered(intel) == {}
    assert kubectl("get", "nodes", "--selector=nixlops.bench/fake-gpus", "--output=name") == ""
    left = own("get", "daemonsets,services,servicemonitors,jobs,configmaps", "--output=name")
    assert left.split() == ["configmap/bystander", "configmap/kube-root-ca.crt"]
