"""States that the test cluster cannot be brought into, and the content of a run's objects."""

import json
import re
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.nixlops.bench.plugins.module_utils.etcd import server
from ansible_collections.nixlops.bench.plugins.module_utils.overlay import merge
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube import (
    checks,
    nodes,
    pods,
    survey,
    waiting,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.api import RESOURCES, Api
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.demand import Demand
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.manifests import Manifests, on_node
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.patience import ApiError
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.places import Cluster
from hypothesis import given
from hypothesis import strategies as st
from support.plans import settings
from support.runs import ROOT

from nixlops import NixlopsError

GPU = "nvidia.com/gpu"
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def options(**given):
    return settings(launcher="kubernetes", **given).pods


def demand(**given):
    return Demand(settings(launcher="kubernetes", **given))


def worker_pod(rdma=None, start=None, **given):
    chosen = options(**given)
    manifests = Manifests("t", "ns", chosen, tuple(chosen.pull_secrets))
    resources = demand(**given).resources(rdma, alone=False)
    return manifests.worker_pod("1", "image", "python3", start or {}, resources, on_node("n"))


def test_for_rails_a_pod_claims_all_devices_but_one_share_of_a_shared_resource():
    allocatable = {GPU: "8", "rdma/ib": "63", "vpc.amazonaws.com/efa": "32"}
    assert demand().all_devices(allocatable, []) == {}
    for asked in ({"rails": "all"}, {"pod_profile": "roce"}, {"rdma_resource": "rdma/ib"}):
        assert demand(**asked).all_devices(allocatable, ["rdma/ib"]) == {GPU: "8", "rdma/ib": "1"}
    chosen = demand(rails="all", pod_resources={GPU: 4})
    claims = chosen.all_devices(allocatable, ["vpc.amazonaws.com/efa"])
    found = chosen.resources("vpc.amazonaws.com/efa", False, claims)["limits"]
    assert (found[GPU], found["vpc.amazonaws.com/efa"]) == ("4", "32")


def limits(**given):
    return worker_pod(**given)["spec"]["containers"][0]["resources"]["limits"]


def node(allocatable=None, taints=(), labels=None, status=READY):
    offered = {"cpu": "64", "memory": "500Gi", GPU: "8"} if allocatable is None else allocatable
    return {
        "metadata": {"name": "n", "labels": labels or {}},
        "spec": {"taints": list(taints)},
        "status": {**status, "allocatable": offered, "capacity": offered},
    }


def test_with_gpus_the_defaults_are_dynamos():
    pod = worker_pod()
    resources = pod["spec"]["containers"][0]["resources"]
    assert resources["requests"] == resources["limits"] == {"cpu": "10", "memory": "5Gi", GPU: "1"}
    assert pod["metadata"]["labels"]["app"] == "nixl-benchmark"
    assert pod["spec"]["restartPolicy"] == "Never"


def test_resources_follow_the_suite_unless_they_are_given():
    big = {"total_buffer_size": "8GiB"}
    on_host = {**big, "initiator_seg_type": "DRAM", "target_seg_type": "DRAM"}
    assert limits(options=big)["memory"] == "5Gi"  # the buffer is on the GPU
    assert limits(options=on_host)["memory"] == "11151Mi"
    assert limits(options=big, gpus="none") == {"memory": "9487Mi"}
    assert limits(options={"num_initiator_dev": 4, "num_target_dev": 4})[GPU] == "4"
    chosen = {"memory": "2 Gi", "cpu": None}
    assert limits(options=on_host, pod_resources=chosen) == {"memory": "2Gi", GPU: "1"}


def test_etcds_pod_keeps_its_memory_bounded_as_a_hosts_etcd_does():
    manifests = Manifests("t", "ns", options(), (), node_count=4096)
    [container] = manifests.etcd_pod()["spec"]["containers"]
    assert container["resources"]["limits"]["memory"] == "3072Mi"
    assert set(container["command"]) > set(server.FLAGS)
    assert any(flag.startswith("--auto-compaction") for flag in container["command"])
    assert {entry["name"]: entry["value"] for entry in container["env"]} == server.ENVIRONMENT


def test_profiles():
    def shape(profile, **given):
        spec = worker_pod("rdma/x", pod_profile=profile, **given)["spec"]
        return (
            spec.get("hostNetwork"),
            spec.get("dnsPolicy"),
            spec["containers"][0]["securityContext"],
        )

    pins = {"capabilities": {"add": ["IPC_LOCK"]}, "runAsUser": 0}
    on_host = (True, "ClusterFirstWithHostNet")
    second_network = {"annotations": {"k8s.v1.cni.cncf.io/networks": "rail0"}}
    assert shape("InfiniBand") == shape("roce", pod_metadata=second_network) == (None, None, pins)
    assert shape("roce") == (*on_host, pins)
    assert shape("efa") == (*on_host, {"privileged": True, "runAsUser": 0})
    assert limits(pod_profile="efa")["hugepages-2Mi"] == "5120Mi"
    efa = settings(launcher="kubernetes", pod_profile="efa", env={"FI_PROVIDER": "mine"})
    assert {entry.options["backend"] for entry in efa.tests.entries} == {"LIBFABRIC"}
    assert efa.tests.env == {"FI_PROVIDER": "mine", "FI_EFA_USE_DEVICE_RDMA": "1"}
    assert "tcp" not in settings(launcher="kubernetes", pod_profile="roce").tests.env["UCX_TLS"]


def test_an_overlay_adds_to_the_pod_but_cannot_move_or_restart_it():
    overlay = {
        "containers": [{"name": "worker", "env": [{"name": "A", "value": "1"}]}],
        "restartPolicy": "OnFailure",
        "nodeName": "other",
        **on_node("other"),
    }
    metadata = {"labels": {"team": 7, "nixlops.bench/run": "other"}}
    pod = worker_pod(
        pod_spec=overlay, pod_metadata=metadata, runtime_class="nvidia", pull_secrets="a, b"
    )
    spec, [container] = pod["spec"], pod["spec"]["containers"]
    assert (container["image"], len(container["env"])) == ("image", 3)
    assert (spec["restartPolicy"], spec["affinity"]) == ("Never", on_node("n")["affinity"])
    assert (spec["runtimeClassName"], "nodeName" in spec) == ("nvidia", False)
    assert spec["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]
    assert pod["metadata"]["labels"].items() >= {"team": "7", "nixlops.bench/run": "t"}.items()


TREES = st.recursive(st.integers(), lambda inner: st.dictionaries(st.sampled_from("abc"), inner))


@given(TREES, TREES)
def test_an_overlay_laid_twice_equals_once(base, overlay):
    assert merge(merge(base, overlay), overlay) == merge(base, overlay)


def test_kubernetes_does_not_expand_a_users_text():
    value = worker_pod(start={"A": "$(HOME) $$"})["spec"]["containers"][0]["env"][0]["value"]
    assert value == json.dumps({"A": "$$(HOME) $$$$"})


@pytest.mark.parametrize("written", [{"a/b": True, "c": 1}, "a/b=true,c=1", ["a/b=true", "c=1"]])
def test_a_selector_in_any_form(written):
    assert options(node_selector=written).selector == "a/b=true,c=1"


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"namespace": "../x"}, "no valid name"),
        ({"pod_resources": {"memory": "16GB"}}, "use one such as 4 or 16Gi"),
        ({"pod_metadata": {"label": {}}}, "use one of labels, annotations"),
        ({"pod_spec": "hostNetwork"}, "must be a mapping"),
        ({"steps": "push"}, "use one of build, render, deploy"),
    ],
)
def test_bad_options(bad, message):
    with pytest.raises(NixlopsError, match=message):
        options(**bad)


def operator_pod(ready, phase="Running"):
    status = {"phase": phase, **(READY if ready else {})}
    return {"metadata": {"name": "op", "namespace": "gpu"}, "status": status}


@pytest.mark.parametrize(
    ("operators", "gpu_node", "levels"),
    [
        ([operator_pod(True)], node(), ["pass"]),
        ([operator_pod(False)], node(), ["fail"]),  # Running, and 0/1 ready
        ([operator_pod(True), operator_pod(False)], node(), ["warn"]),
        ([operator_pod(True), operator_pod(False, "Succeeded")], node(), ["pass"]),
        ([], node(), ["pass"]),
        ([], node({GPU: "0"}), ["fail"]),
        (ApiError(403, "forbidden"), node(), ["warn"]),
    ],
)
def test_the_operator(operators, gpu_node, levels):
    found = survey.Survey("v1", [], [], [gpu_node], operators, ApiError(404, "no such kind"))
    assert [check.level for check in checks.gpu_operator(found, GPU)] == levels


@pytest.mark.parametrize(("defaults", "level"), [(0, "warn"), (1, "pass"), (2, "warn")])
def test_storage_classes_only_warn(defaults, level):
    marked = {"name": "c", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    classes = [{"metadata": marked}] * defaults + [{"metadata": {"name": "plain"}}]
    assert checks.storage_class(classes).level == level


def taint(key, effect="NoSchedule", **value):
    return {"key": key, "effect": effect, **value}


def findings(candidate, others=(), **given):
    found = nodes.check(candidate, others, worker_pod(**given)["spec"], options(**given), None)
    return [(check.message, check.faulty) for check in found]


def test_a_worker_of_an_earlier_run_is_named():
    def pod(token, created, **more):
        labels = {"app": "nixl-benchmark", "nixlops.bench/run": token}
        about = {"name": token, "namespace": "n", "labels": labels, "creationTimestamp": created}
        about["annotations"] = {"nixlops.bench/run-id": f"id-{token}"}
        return {"metadata": about | more, "spec": {"nodeName": "a"}}

    pods = [pod("first", "1"), pod("second", "2"), pod("leaving", "0", deletionTimestamp="3")]
    assert nodes.other_run(pods, "first") is None
    assert nodes.other_run(pods, "second").startswith("run id-first is going on (pod n/first on a)")


def test_a_nodes_state_and_taints():
    down = {"conditions": [{"type": "Ready", "status": "Unknown", "message": "silent"}]}
    unreachable = taint("node.kubernetes.io/unreachable")
    assert findings(node(taints=[unreachable], status=down)) == [("not Ready: silent", False)]
    broken = {"conditions": [{"type": "Ready", "status": "False", "message": "no runtime"}]}
    assert findings(node(status=broken)) == [("not Ready: no runtime", True)]
    [(message, _)] = findings(node(taints=[taint("node.kubernetes.io/not-ready")]))
    assert message.startswith("is Ready, but still has the taint")
    cordoned = node(taints=[taint("node.kubernetes.io/unschedulable")])
    assert findings(cordoned) == [("cordoned", False)]
    assert findings(cordoned, tolerations={"operator": "Exists"}) == []
    assert (
        findings(node(taints=[taint(GPU, value="present"), taint("x", "PreferNoSchedule")])) == []
    )
    reserved = node(taints=[taint("team", value="true")])
    assert findings(reserved, tolerations=[{"key": "team", "value": True}]) == []
    assert len(findings(reserved, tolerations=[{"key": "team", "value": "other"}])) == 1


def test_free_resources_are_counted_as_the_scheduler_does():
    def asks(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    spec = {"containers": [asks("500m"), {}], "overhead": {"cpu": "250m"}}
    spec["initContainers"] = [asks("4", restartPolicy="Always"), asks("50")]
    others = [{"metadata": {"name": "big", "namespace": "n"}, "spec": spec}]
    assert findings(node(), others) == [("cpu: 10 needed, 9.75 free; n/big holds 54.25", False)]


def test_a_gpu_node_whose_gpus_are_gone_is_still_chosen_and_fails():
    broken = node({"cpu": "64", "memory": "500Gi"}, labels={"nvidia.com/gpu.present": "true"})
    assert nodes.by_default([node({"cpu": "4"}), broken], options()) == [broken]
    assert findings(broken) == [(f"{GPU}: 1 needed, 0 free", True)]


def test_only_rdma_devices_that_a_node_has_had_are_its_fault():
    efa, lacking, ailing = "vpc.amazonaws.com/efa", node(), node()
    spec = worker_pod(efa)["spec"]
    ailing["status"] |= {"allocatable": {**ailing["status"]["capacity"], efa: "31"}}
    ailing["status"]["capacity"][efa] = "32"
    found = [c for each in (lacking, ailing) for c in nodes.check(each, (), spec, options(), None)]
    assert [(check.message, check.faulty) for check in found] == [
        (f"{efa}: 1 needed, 0 free", False),
        (f"1 of its 32 {efa} are unhealthy", True),
    ]


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        ({"phase": "Running"}, None),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "low on disk"},
            "was stopped: Evicted: low on",
        ),
        ({"reason": "OOMKilled", "exitCode": 137}, "ran out of memory (OOMKilled)"),
        ({"exitCode": 128, "message": 'exec: "python3": not found'}, '128: exec: "python3": not'),
    ],
)
def test_why_a_pod_has_ended(status, cause):
    if "exitCode" in status:
        status = {"containerStatuses": [{"name": "worker", "state": {"terminated": status}}]}
    told = pods.ending({"metadata": {}, "status": status}, "worker")
    assert told is None if cause is None else cause in told


def test_a_slow_pull_is_no_obstacle_but_a_missing_network_is():
    waiting = {"name": "worker", "state": {"waiting": {"reason": "ContainerCreating"}}}
    pod = {"status": {"containerStatuses": [waiting]}}
    failed = {"type": "Warning", "reason": "FailedCreatePodSandBox", "message": "no rail0"}
    pulling = {"type": "Normal", "reason": "Pulling", "message": ""}
    assert pods.waiting_cause(pod, [failed, pulling]) is None
    assert pods.waiting_cause(pod, [failed]) == "cannot start: FailedCreatePodSandBox: no rail0"


def test_a_pull_without_its_secret_gets_a_second_try():
    waiting = {"name": "worker", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    pod = {"status": {"containerStatuses": [waiting]}}
    denied = {"reason": "FailedToRetrieveImagePullSecret", "message": ""}
    failed = {"reason": "Failed", "message": "Failed to pull image: 401", "count": 1}
    assert pods.waiting_cause(pod, [denied, failed]) is None
    assert "401" in pods.waiting_cause(pod, [denied, failed | {"count": 2}])
    assert "401" in pods.waiting_cause(pod, [failed])


def test_the_documented_role_is_what_preflight_asks_for():
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
    [role] = [item for text in blocks for item in yaml.safe_load_all(text) if "rules" in item]
    documented = {rule["resources"][0]: tuple(rule["verbs"]) for rule in role["rules"]}
    assert documented == {
        re.sub(r"^\w+", lambda kind: RESOURCES[kind[0]][1], name): verbs
        for name, verbs in survey.PERMISSIONS.items()
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("token: s3cret: [", "not valid YAML$"),
        ("", "cannot use the kubeconfig"),
        ("a", "cannot use"),
    ],
)
def test_a_bad_kubeconfig(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(NixlopsError, match=message):
        Api(Cluster(str(tmp_path / "config"), None), None, tmp_path)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(waiting, "time", clock)
    return clock


def run_of(pod, events, clock):
    of_pods = SimpleNamespace(get=lambda part: [pod] if pod else [])
    of_pods.await_change = lambda part, seconds: clock.sleep(seconds)
    return SimpleNamespace(name="run", pods=of_pods, events=SimpleNamespace(get=lambda _: events()))


UNSCHEDULABLE = {
    "type": "PodScheduled",
    "reason": "Unschedulable",
    "message": f"Insufficient {GPU}.",
}


@pytest.mark.parametrize(
    ("status", "event", "told", "given_up"),
    [
        (None, ("Suspended", ""), "waits for its queue", 600),
        (None, ("FailedCreate", "any security context constraint"), "add-scc-to-user", 15),
        (None, ("FailedCreate", "the object has been modified"), "has not started", 600),
        (
            {},
            ("FailedMount", 'SetUp failed for volume "nixlops" : not found'),
            "has not started",
            600,
        ),
        ({}, ("FailedMount", 'SetUp failed for volume "nixlops-keys"'), "cannot start", 15),
        ({"conditions": [UNSCHEDULABLE]}, ("", ""), "ask for less in nixlops_pod_resources", 15),
    ],
)
def test_no_pod_is_waited_for_without_end(clock, status, event, told, given_up):
    pod = status is not None and {"metadata": {"name": "p"}, "spec": {}, "status": status}
    events = [{"reason": event[0], "message": event[1], "involvedObject": {"name": "p"}}]
    with pytest.raises(NixlopsError, match=told):
        pods.Pod(run_of(pod, lambda: events, clock), "1", "w").await_start(600, lambda _: False)
    assert clock.now == pytest.approx(given_up, abs=2)


@pytest.mark.parametrize(
    ("pulling", "given_up"),
    [((0, 0), 15), ((12, 14.5), 15), ((14, 18), 18), ((12, 100), 115)],
    ids=["no retry", "a brief retry", "a retry at the limit", "a long pull"],
)
def test_a_retry_that_fails_at_once_does_not_prolong_the_wait(clock, pulling, given_up):
    state = {"waiting": {"reason": "ErrImagePull"}}
    pod = {
        "metadata": {"name": "p"},
        "spec": {},
        "status": {"containerStatuses": [{"name": "w", "state": state}]},
    }

    def events():
        reason = "Pulling" if pulling[0] <= clock.now < pulling[1] else "Failed"
        return [{"reason": reason, "message": "", "involvedObject": {"name": "p"}}]

    watched = pods.Pod(run_of(pod, events, clock), "1", "w")
    with pytest.raises(NixlopsError, match="cannot pull its image"):
        watched.await_start(600, lambda _: False)
    assert clock.now == pytest.approx(given_up, abs=2)
