import base64
import itertools
import json
import os
import re
import signal
import time

import pytest
from support.cluster import KINDS, NODES, kubectl
from support.containers import INVENTORY, SCENARIO_RUN, assert_secret, docker, login, read
from support.hand_overs import assert_hands_over
from support.runs import ROOT, read_results, wait_until
from support.throttling_proxy import TOKEN_SECONDS
from testbed.engines import REGISTRY

PAIRS = set(itertools.permutations(NODES, 2))
QUEUE = "kueue.x-k8s.io/queue-name"


def test_every_pair_was_measured_in_the_image_that_the_run_built():
    results = read_results(SCENARIO_RUN)
    tested = {(t["initiator"], t["target"], t["op_type"]) for t in results["tests"]}
    assert tested == {(*pair, op) for pair in PAIRS for op in ("READ", "WRITE")}
    assert results["status"] == "pass"
    assert read(SCENARIO_RUN / "image/x86_64.json")["tested"]
    image = read(SCENARIO_RUN / "image.json")["architectures"]["x86_64"]
    for node in NODES:
        pod = read(SCENARIO_RUN / "nodes" / node / "pod.json")
        [container] = pod["status"]["containerStatuses"]
        assert (pod["node"], container["imageID"], container["restartCount"]) == (node, image, 0)
        assert '"type": "end"' in (SCENARIO_RUN / "nodes" / node / "pod.log").read_text()
    assert "ready to serve" in (SCENARIO_RUN / "etcd/pod.log").read_text()
    assert {"Scheduled", "Pulled"} <= {e["reason"] for e in read(SCENARIO_RUN / "events.json")}
    assert kubectl("get", KINDS, "--selector=nixlops.bench/run", "--output=name") == ""


@pytest.fixture
def leaves():
    label, by_node = "fabric.topograph.run/tier-0", dict(zip(NODES, "xyx", strict=True))
    for node, leaf in by_node.items():
        kubectl("label", "node", node, f"{label}={leaf}")
    yield by_node
    kubectl("label", "node", *NODES, f"{label}-")


def test_a_run_passes_while_it_is_throttled_and_its_token_expires(bench, namespace, proxy, leaves):
    """Its Jobs collide on a quota, and wait in a queue, whose part the test plays."""
    namespace.kubectl("create", "quota", "jobs", "--hard=count/jobs.batch=9")
    wait_until(lambda: namespace.get("quota")[0]["status"].get("used"))
    playbook = bench.start(pod_metadata={"labels": {QUEUE: "team"}})
    wait_until(lambda: "The Jobs are in a queue" in bench.output or playbook.poll() is not None)
    time.sleep(TOKEN_SECONDS)
    jobs = namespace.get("jobs", f"--selector={QUEUE}=team")
    assert [job["spec"]["suspend"] for job in jobs] == [True] * 3, bench.output
    names = [f"job/{job['metadata']['name']}" for job in jobs]
    namespace.kubectl("patch", *names, '--patch={"spec": {"suspend": false}}')
    assert playbook.wait(300) == 0, bench.output
    assert bench.statuses == dict.fromkeys(PAIRS, "pass")
    assert proxy.answers[429] == proxy.answers.total() // 3 > 20
    assert proxy.answers[401] > 0
    planned = read(bench.latest / "plan.json")["nodes"]
    assert {node["name"]: node["switches"][0] for node in planned} == leaves


def test_the_probes_image_has_all_that_ucx_needs_for_mlx5_and_cuda_but_the_driver():
    script = (
        "import ctypes, glob\n"
        "for path in glob.glob('/opt/nixl-probe/*.libs/ucx/libuct_*.so*'):\n"
        "    try: ctypes.CDLL(path); print(path.split('/')[-1].split('.')[0], 'loads')\n"
        "    except OSError as error: print(path.split('/')[-1].split('.')[0], error)"
    )
    image = "localhost:5001/nixl-probe:1.5.1-x86_64"
    lines = docker("run", "--rm", "--network=none", image, "python3", "-c", script).splitlines()
    outcomes = dict(line.split(":")[0].split() for line in lines)
    assert outcomes["libuct_ib"] == outcomes["libuct_ib_mlx5"] == "loads"
    assert outcomes["libuct_cuda"] in ("libcuda.so.1", "libnvidia-ml.so.1")


def test_a_kv_cache_crosses_between_pods(bench):
    pairs = assert_hands_over(bench, kv_prefill=NODES[0], kv_decode=NODES[1])
    assert pairs == {(NODES[0], NODES[1])}


def test_the_elastic_drill_runs_in_a_pod(bench):
    (bench.folder / "plan.json").write_text("[[0, 1], [0, -1]]")
    selector = f"kubernetes.io/hostname={NODES[0]}"
    bench.passes("elastic", node_selector=selector, elastic_plans="plan.json", elastic_processes=2)
    assert [test["status"] for test in bench.results["tests"]] == ["pass", "skipped", "skipped"]


def test_rendered_files_run_without_a_controller(bench, namespace):
    bench.passes(steps="2")
    assert namespace.run_objects() == []
    file = bench.latest / "manifests/nixlbench-x86_64.yaml"
    kubectl("apply", "--filename", file)
    namespace.kubectl("wait", "--for=condition=Complete", "jobs", "--all", "--timeout=200s")
    logs = [namespace.kubectl("logs", namespace.pod_on(node)) for node in NODES]
    assert all(log.endswith("PASS: 8 of this worker's 8 test(s)\n") for log in logs)
    rows = re.findall(r"(\S+) to (\S+): pass\n +block +4194304 B .* (\S+) GB/s", "".join(logs))
    assert (len(rows), {row[:2] for row in rows}) == (12, PAIRS)
    assert all(float(row[2]) > 0 for row in rows)
    kubectl("delete", "--filename", file)


def test_rendered_files_need_no_cluster_and_a_failed_test_fails_its_job(bench, namespace):
    broken = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "no-such-nic"}
    suite = [{"start_block_size": "4MiB"}]
    bench.passes(steps="render", kubeconfig="/nowhere", env=broken, suite=suite)
    file = bench.latest / "manifests/nixlbench-x86_64.yaml"
    kubectl("apply", "--filename", file)
    namespace.kubectl("wait", "--for=condition=Failed", "jobs", "--all", "--timeout=200s")
    pods = namespace.get("pods", "--selector=app=nixl-benchmark")
    assert len({pod["spec"]["nodeName"] for pod in pods}) == 2
    for pod in pods:
        assert "FAIL: 0 of this worker's 2" in namespace.kubectl("logs", pod["metadata"]["name"])
    kubectl("delete", "--filename", file)


def least_privileged_kubeconfig(namespace, folder):
    """With the objects of the docs, as they stand there."""
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
    [objects] = [block for block in blocks if "kind: Role" in block]
    namespace.kubectl("apply", "--filename=-", stdin=objects)
    return namespace.kubeconfig("nixlops", folder)


def push_to_private_registry():
    password = login()["nixlops_registry_password"]
    docker("login", "--username=tester", "--password-stdin", REGISTRY, stdin=password)
    docker("tag", "localhost:5001/nixl-probe:1.5.1-x86_64", f"{REGISTRY}/nixl-probe:1")
    docker("push", f"{REGISTRY}/nixl-probe:1")
    docker("logout", REGISTRY)
    return f"{REGISTRY}/nixl-probe:1"


def test_two_runs_share_a_namespace_under_the_least_privileges(new_bench, namespace, tmp_path):
    namespace.enforce("restricted")
    namespace.kubectl("create", "configmap", "nixlops-bystander")
    shared = read(INVENTORY)["nixl_nodes"]["vars"] | login()
    shared |= {
        "nixlops_launcher": "kubernetes",
        "nixlops_judge_speed": False,
        "nixlops_pod_profile": "restricted",
        "nixlops_image": push_to_private_registry(),
    }
    own = {n: {"nixlops_env": {**shared["nixlops_env"], "NIXL_OWN": f"$({n})"}} for n in NODES[:2]}
    first, second = (new_bench({"nixl_nodes": {"hosts": own, "vars": shared}}) for _ in range(2))
    kubeconfig = least_privileged_kubeconfig(namespace, tmp_path)
    for bench, arguments in {first: ["deploy", "-vvv"], second: ["full"]}.items():
        bench.variables["nixlops_kubeconfig"] = kubeconfig
        bench.passes(*arguments)
        namespace.kubectl("wait", "--for=condition=Complete", "jobs", "--all")
        assert bench.statuses == dict.fromkeys(itertools.permutations(own), "pass")
        assert_secret(bench, login()["nixlops_registry_password"])
    # The second run has cleaned up, and the first has not.
    wait_until(lambda: all(first.token in name for _, name in namespace.run_objects()))
    assert len({kind for kind, _ in namespace.run_objects()}) == len(KINDS.split(","))
    checks = {c["id"]: c["message"] for c in read(first.latest / "cluster.json")["checks"]}
    assert checks["storage-class"] == checks["node"] == "not checked: forbidden"
    ranks = list(map(read, first.latest.glob("logs/*/attempt1/rank?.json")))
    assert {(r["node"], r["env"]["NIXL_OWN"]) for r in ranks} == {(n, f"$({n})") for n in own}
    first.passes("cleanup")
    assert namespace.kubectl("delete", "configmap", "nixlops-bystander")


def test_collect_reads_past_log_rotation_and_an_own_etcd_is_left_as_it_was(bench, namespace):
    name, url = "dynamo-platform-etcd", "http://0.0.0.0:2379"
    pod = ["--image=registry.k8s.io/etcd:3.5.21-0", "--port=2379", "--expose"]
    flags = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    namespace.kubectl("run", name, *pod, "--", "etcd", *flags)
    wait_until(lambda: namespace.get("pods")[0]["status"]["phase"] == "Running")
    wait_until(lambda: "serving client traffic" in namespace.kubectl("logs", name))

    def etcd(call, **request):
        path = f"/api/v1/namespaces/{namespace.name}/pods/{name}:2379/proxy/v3/kv/{call}"
        return json.loads(kubectl("create", f"--raw={path}", "-f", "-", stdin=json.dumps(request)))

    dynamos = base64.b64encode(b"dynamo/model").decode()
    etcd("put", key=dynamos, value=dynamos)
    playbook = bench.start(
        etcd_endpoint=name,
        node_selector=f"kubernetes.io/hostname in ({NODES[0]},{NODES[1]})",
        # Far more than the test nodes keep of a log. A new environment starts a new, loud, agent.
        env={"UCX_TLS": "tcp,self", "UCX_LOG_LEVEL": "debug"},
        suite=[{"start_block_size": "4MiB", "env": {"N": number}} for number in range(6)],
    )
    bench.await_round(1)
    os.killpg(playbook.pid, signal.SIGKILL)
    playbook.wait()
    worker = namespace.pod_on(NODES[0])
    wait_until(
        lambda: (
            '"round": 3'
            in namespace.kubectl("exec", worker, "--", "sh", "-c", "cat /tmp/*/records.jsonl")
        )
    )
    wait_until(lambda: '"round": 2' not in namespace.kubectl("logs", worker))
    bench.passes("collect")
    assert [test["status"] for test in bench.results["tests"]] == ["pass"] * 12
    assert "Deployment" not in dict(namespace.run_objects())
    bench.passes("cleanup")
    assert [entry["key"] for entry in etcd("range", key="AA==", range_end="AA==")["kvs"]] == [
        dynamos
    ]
