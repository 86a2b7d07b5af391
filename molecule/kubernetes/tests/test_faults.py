from support.cluster import NODES, fault_settings, kubectl
from support.containers import (
    BIG_BUFFER,
    TOO_LITTLE_MEMORY,
    assert_secret,
    login,
    read,
)
from support.runs import AROUND_A_FAULT
from testbed.engines import REGISTRY

A, B, C = NODES
A_AND_B = f"kubernetes.io/hostname in ({A},{B})"


def test_workers_or_an_etcd_that_never_start_are_explained(new_bench, namespace):
    """Side by side, since each only waits."""
    by_name, on_c = fault_settings(namespace, REGISTRY), f"kubernetes.io/hostname={C}"
    faults = {new_bench(): by_name[name] for name in ("wrong image name", "bad password")}
    playbooks = [bench.start(node_selector=on_c, **given) for bench, (given, _) in faults.items()]
    no_etcd = new_bench()
    playbooks.append(no_etcd.start(etcd_image="registry.k8s.io/etcd:no", node_selector=A_AND_B))
    assert 0 not in [playbook.wait(300) for playbook in playbooks]

    for bench, (_, cause) in faults.items():
        assert bench.results["status"] == "error"
        named = {n for f in bench.results["findings"] if cause in f["message"] for n in f["nodes"]}
        assert named == {C}, bench.told
        assert read(bench.latest / "nodes" / C / "pod.json")["status"]["phase"] == "Pending"
        assert "Warning" in {event["type"] for event in read(bench.latest / "events.json")}
        assert_secret(bench, "n0t-the-passw0rd")
    assert "etcd (nixlops_etcd_image): its pod" in no_etcd.told
    assert "cannot pull its image" in no_etcd.told
    assert no_etcd.results["status"] == "error"


def test_a_wrong_image_or_password_stops_preflight_where_the_controller_can_tell(bench):
    bench.fails(image="localhost:5001/nixl-prob:1.5.1")
    assert "the registry has no image localhost:5001/nixl-prob:1.5.1" in bench.told
    bench.variables |= login() | {"nixlops_registry_password": "n0t-the-passw0rd"}
    bench.fails("full", "-vvv", image=f"{REGISTRY}/nixl-probe:1")
    assert "refuses the login of user tester" in bench.told
    assert_secret(bench, "n0t-the-passw0rd")
    assert not (bench.latest / "events.json").exists()


def test_the_other_nodes_are_tested_when_one_pod_cannot_be_scheduled(bench):
    kubectl("label", "--overwrite", "nodes", A, B, "test/rack=1")
    bench.fails(pod_spec={"nodeSelector": {"test/rack": "1"}})
    assert bench.statuses == {(A, B): "pass", (B, A): "pass"}
    [finding] = bench.results["findings"]
    assert (bench.results["status"], finding["nodes"]) == ("fail", [C])
    assert "cannot be scheduled" in finding["message"]
    assert read(bench.latest / "nodes" / C / "pod.json")["status"]["phase"] == "Pending"


def test_an_oom_kill_is_named_and_finished_results_stay(bench):
    suite = [{"op_type": "READ", "start_block_size": "4MiB"}, *BIG_BUFFER["suite"]]
    bench.fails(
        pairs=[[A, B]],
        suite=suite,
        pod_resources={"memory": TOO_LITTLE_MEMORY},
        node_selector=A_AND_B,
    )
    assert [test["status"] for test in bench.results["tests"]] == ["pass", "failed"]
    assert "OOMKilled" in bench.told


def test_a_second_run_is_refused_and_a_deleted_pod_is_named(bench, new_bench, namespace):
    playbook = bench.start(pairs=[[A, B]], suite=AROUND_A_FAULT)
    bench.await_round(1)
    second = new_bench()
    second.fails()
    assert f"run {bench.latest.resolve().name} is going on (pod {namespace.name}/" in second.told
    pod = namespace.pod_on(B)
    namespace.kubectl("delete", "pod", pod, "--wait=false")
    assert playbook.wait(300) != 0
    statuses = [test["status"] for test in bench.results["tests"]]
    assert statuses == ["pass", "failed", "pass", "failed", "pass"]
    [finding] = bench.results["findings"]
    assert (finding["nodes"], finding["message"]) == ([B], f"its pod {pod} was deleted")
    created = [e for e in read(bench.latest / "events.json") if e["reason"] == "SuccessfulCreate"]
    assert len(created) == 4  # three workers and etcd, and no replacement
