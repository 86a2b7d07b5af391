"""Two workers with two fake GPUs each. The tests share that state, and the last one ends it."""

import json
import re
import urllib.request

import pytest
from support import prometheus
from support.cluster import kubectl, offered
from support.containers import SCENARIO_RUN, docker, read, run
from support.runs import read_results, wait_until

A, B = "nixlops-worker", "nixlops-worker2"
NAMESPACE = "nixlops-fake-gpu"
HEALTHY = {A: (2, 2), B: (2, 2)}
DEVICES = {(node, device) for node in (A, B) for device in ("card0", "card1")}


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


@pytest.fixture(scope="module", autouse=True)
def routes_to_pods():
    """In the testbed's own network. The node at X.X.X.N has the pods of 10.244.N.0/24."""
    for pod in pods("exporter"):
        node = pod["status"]["hostIP"]
        run("ip", "route", "replace", f"10.244.{node.split('.')[-1]}.0/24", "via", node)


def test_the_run_claimed_a_gpu_a_worker_measured_host_memory_and_says_so():
    results = read_results(SCENARIO_RUN)
    assert results["status"] == "pass"
    measured = {
        (t["initiator"], t["initiator_seg_type"], t["target_seg_type"]) for t in results["tests"]
    }
    assert measured == {(A, "DRAM", "DRAM"), (B, "DRAM", "DRAM")}
    said = f"The GPUs of {A}, {B} were fake"
    assert (
        said in " ".join(results["coverage"]) and said in (SCENARIO_RUN / "report.html").read_text()
    )
    for node in (A, B):
        [container] = read(SCENARIO_RUN / "nodes" / node / "pod.json")["status"][
            "containerStatuses"
        ]
        assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert offered() == HEALTHY
    labelled = kubectl("get", "nodes", "--selector=nixlops.bench/fake-gpus=true", "--output=name")
    assert labelled.split() == [f"node/{A}", f"node/{B}"]


def test_four_pods_get_a_device_each_a_fifth_waits_and_prometheus_follows(bench, tmp_path):
    with prometheus.scraping(tmp_path, NAMESPACE) as ask:
        idle = dict.fromkeys(DEVICES, 0)
        wait_until(lambda: ask("DCGM_FI_DEV_GPU_UTIL") == idle)
        bench.passes("fake_gpu", fake_gpu_workload="60:0:0", fake_gpu_workload_pods=5)
        wait_until(lambda: len(running_workloads()) == 4)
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


def test_the_plugin_registers_again_after_a_kubelet_restart():
    [pod] = (p["metadata"]["name"] for p in pods("plugin") if p["spec"]["nodeName"] == A)
    docker("exec", A, "systemctl", "restart", "kubelet")
    command = ["sh", "-c", f"cat /var/log/pods/*{pod}*/plugin/*.log"]
    wait_until(lambda: docker("exec", A, *command).count("registered nvidia.com/gpu") == 2)
    wait_until(lambda: offered() == HEALTHY)


def test_preflight_names_the_node_with_an_unhealthy_device(bench):
    bench.passes("fake_gpu", fake_gpu_unhealthy={B: [1]})
    assert offered() == {A: (2, 2), B: (2, 1)}
    bench.fails("preflight")
    assert bench.results["bad_nodes"] == [B]
    assert "1 of its 2 nvidia.com/gpu are unhealthy" in bench.told


def test_malformed_input_is_refused_by_its_field_and_the_exporter_serves_on(bench):
    bench.fails("fake_gpu", fake_gpu_device_type={"MetricLimits": {"power": {"Max": "much"}}})
    assert "nixlops_fake_gpu_device_type.MetricLimits.power.Max is 'much'" in bench.output
    assert not bench.changed

    exporter = pods("exporter")[0]
    name, workload = exporter["metadata"]["name"], {"Name": "x", "Profile": [{"Load": 101}]}
    client = ["python3", "-m", "fake_gpu", "workload", f"--json={json.dumps(workload)}"]
    with pytest.raises(AssertionError, match=r"workload\.Profile\[0\]\.Load is 101"):
        own("exec", name, "--", *client)
    patch = json.dumps({"data": {"config.json": json.dumps({"count": "two"})}})
    own("patch", "configmap", NAMESPACE, f"--patch={patch}")
    own("annotate", "pod", name, "test=hasten")
    wait_until(lambda: "nixlops_fake_gpu_config_refused 1" in scrape(exporter))
    wait_until(lambda: "config.count is 'two'" in own("logs", name))
    assert scrape(exporter).count("DCGM_FI_DEV_GPU_UTIL{") == 2
    assert pods("exporter")[0]["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_node_with_real_gpus_is_refused(bench):
    kubectl("label", "node", B, "nvidia.com/gpu.present=true")
    try:
        bench.fails("fake_gpu", fake_gpu_count=4)
    finally:
        kubectl("label", "node", B, "nvidia.com/gpu.present-")
    assert f"{B} has real GPUs" in bench.output and not bench.changed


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
    assert (offered(), offered(intel)) == ({}, {A: (6, 6), B: (6, 6)})
    [monitor] = json.loads(own("get", "servicemonitors", "--output=json"))["items"]
    selector = ",".join(map("=".join, monitor["spec"]["selector"]["matchLabels"].items()))
    ports = own("get", "services", f"-l{selector}", "--output=jsonpath={..ports[*].name}")
    assert ports == monitor["spec"]["endpoints"][0]["port"]

    bench.passes("fake_gpu", fake_gpu_state="absent")
    assert offered(intel) == {}
    assert kubectl("get", "nodes", "--selector=nixlops.bench/fake-gpus", "--output=name") == ""
    left = own("get", "daemonsets,services,servicemonitors,jobs,configmaps", "--output=name")
    assert left.split() == ["configmap/bystander", "configmap/kube-root-ca.crt"]
