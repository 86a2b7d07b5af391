"""Whole runs of the launcher `kubernetes`, against a stand-in API server with simulated nodes."""

import itertools
import json
import shutil
import threading
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.nixlops.bench.plugins.module_utils.contract.names import TCP_IS_GUESSED
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube import patience
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.kubernetes import worker
from support import simulated_cluster, standin_api
from support.in_process import InProcess
from support.runs import ROOT
from support.simulated_nodes import SimulatedNodes
from support.standin_api import Refusal

GPU, EFA = "nvidia.com/gpu", "vpc.amazonaws.com/efa"
QUEUE = "kueue.x-k8s.io/queue-name"
ON_GPUS = {"start_block_size": "64MiB", "initiator_seg_type": "VRAM", "target_seg_type": "VRAM"}
A, B, C = (f"gpu-000{number}" for number in range(3))


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return SimulatedNodes(tmp_path_factory.mktemp("nodes"), 3)


@pytest.fixture
def cluster(simulated):
    simulated.workers.clear()
    return standin_api.Cluster(simulated, {"rdma/ib": "63"})


@pytest.fixture
def bench(tmp_path, cluster):
    bench = InProcess(tmp_path, ["localhost"], nixlops_pairs="ring")
    bench.variables |= {"nixlops_gpus": "auto", "nixlops_suite": [ON_GPUS]}
    with (
        standin_api.Server(cluster).serving() as bench.server,
        simulated_cluster.connected(bench, bench.server.server_port),
    ):
        yield bench


def offer(cluster, offers, names=(A, B, C), labels=None):
    for name in names:
        cluster.objects["nodes"][name] = standin_api.node(name, offers, labels)


def containers(owners):
    return [owner["spec"]["template"]["spec"]["containers"][0] for owner in owners]


def limits(owners, resource):
    return [each["resources"]["limits"].get(resource) for each in containers(owners)]


def stored(bench, name):
    return json.loads((bench.latest / name).read_text())


def checks(bench, level):
    found = stored(bench, "cluster.json")["checks"]
    return {
        (c["id"], c["node"]): f"{c['message']}; {c['fix']}" for c in found if c["level"] == level
    }


def rendered(bench):
    text = (bench.latest / "manifests/nixlbench-x86_64.yaml").read_text()
    objects = list(yaml.safe_load_all(text))
    return [item for item in objects if item["kind"] == "Job"], objects[0]["data"]["plans.json"]


def assert_fails_and_drains_nobody(bench, **settings):
    bench.fails(**settings)
    assert bench.results["status"] != "pass"
    assert (bench.latest / "bad-nodes.txt").read_text() == ""


def test_by_default_every_rail_of_the_fabric_is_tested(bench, cluster):
    bench.passes()
    jobs = cluster.made["jobs"]
    assert (limits(jobs, GPU), limits(jobs, "rdma/ib")) == (["8"] * 3, ["1"] * 3)
    assert containers(jobs)[0]["securityContext"]["capabilities"] == {"add": ["IPC_LOCK"]}
    tested = {(test["initiator"], test["rail"]) for test in bench.results["tests"]}
    assert tested == set(itertools.product((A, B, C), range(8)))
    inspection = stored(bench, f"nodes/{A}/inspection.json")
    assert inspection["fabric"]["expect_rdma"]
    assert "tcp" not in inspection["environment"]["env"]["UCX_TLS"]
    in_file, plans = rendered(bench)
    assert limits(in_file, GPU) == ["8"] * 3
    assert [rail["gpu"] for rail in json.loads(plans)[0]["plan"]["nodes"][0]["rails"]] == [
        *"01234567"
    ]


@pytest.mark.parametrize(
    ("given", "gpus", "shares"),
    [
        ({"rails": "none"}, "1", "1"),
        ({"pod_profile": "tcp"}, "1", None),
        ({"expect_rdma": False}, "1", None),
        ({"suite": [{"backend": "POSIX"}]}, "1", None),
    ],
)
def test_a_pod_takes_no_more_than_it_tests(bench, given, gpus, shares):
    bench.passes(steps="render", **given)
    jobs, _ = rendered(bench)
    assert (limits(jobs, GPU)[0], limits(jobs, "rdma/ib")[0]) == (gpus, shares)
    assert TCP_IS_GUESSED not in str(jobs)


def test_efa_gets_libfabric_and_all_its_devices_and_refuses_the_probe(bench, cluster):
    offer(cluster, {EFA: "32"})
    bench.passes(steps="render")
    jobs, plans = rendered(bench)
    assert limits(jobs, EFA) == ["32"] * 3
    assert json.loads(plans)[0]["plan"]["cases"][0]["options"]["backend"] == "LIBFABRIC"
    assert "nixlops_engine=nixlbench" in bench.fails(engine="probe")
    assert not cluster.made


@pytest.mark.parametrize("steps", ["deploy", "render"])
def test_an_ambiguous_fabric_is_asked_about_before_anything_is_made(bench, cluster, steps):
    offer(cluster, {"rdma/shared_a": "63"})
    assert "set nixlops_pod_profile to infiniband or roce" in bench.fails(steps=steps)
    assert not (cluster.made or (bench.latest / "manifests").exists())


def test_pods_check_a_guess_of_tcp_unless_the_user_has_asked_for_it(bench, cluster):
    offer(cluster, {})
    bench.passes(steps="render")
    assert TCP_IS_GUESSED in str(rendered(bench)[0])
    bench.passes(steps="render", kubeconfig="/nowhere")
    assert TCP_IS_GUESSED in str(rendered(bench)[0])
    offer(cluster, {}, labels={"feature.node.kubernetes.io/pci-15b3.present": "true"})
    assert "no node offers an RDMA resource" in bench.fails()
    for given in ({"env": {"UCX_TLS": "tcp,self"}}, {"checks": {"fabric": "waive"}}):
        bench.passes(steps="render", **given)
        assert TCP_IS_GUESSED not in str(rendered(bench)[0])


def test_a_resumed_run_keeps_its_fabric(bench, cluster):
    offer(cluster, {}, [C])
    assert_fails_and_drains_nobody(bench)
    assert checks(bench, "fail").keys() == {("resources", C)}
    measured = len(bench.results["tests"])
    offer(cluster, {})
    assert_fails_and_drains_nobody(bench, resume=True)
    assert "rdma/ib: 1 needed, 0 free" in bench.told
    offer(cluster, {"rdma/ib": "63"})
    bench.passes(resume=True)
    assert (
        sum(last - first + 1 for first, last in stored(bench, "plan.json")["kept"]) == measured / 2
    )


def test_a_run_over_tcp_is_not_taken_over_once_the_nodes_offer_a_fabric(bench, cluster):
    offer(cluster, {})
    bench.passes()
    offer(cluster, {"rdma/ib": "63"})
    bench.passes(resume=True)
    assert stored(bench, "cluster.json")["profile"] == "infiniband"
    assert stored(bench, "plan.json")["kept"] == []


@pytest.mark.parametrize(("offers", "profile"), [({}, "tcp"), ({"rdma/ib": "63"}, "infiniband")])
def test_a_stored_run_from_before_auto_is_resumed_on_what_the_nodes_offer(
    bench, cluster, offers, profile
):
    earlier = shutil.copytree(ROOT / "tests/fixtures/a76db35/kubernetes", bench.folder / "earlier")
    cluster.objects["nodes"].clear()
    offer(cluster, offers, json.loads((earlier / "run.json").read_text())["nodes"])
    options = {"start_block_size": "4MiB", "max_block_size": "4MiB", "num_iter": 8}
    bench.passes("preflight", resume=str(earlier), suite=[options], gpus="none")
    assert stored(bench, "cluster.json")["profile"] == profile


def test_gpus_that_others_hold_are_named_and_a_part_is_tested_only_if_asked(bench, cluster):
    asks = {"resources": {"requests": {GPU: "3"}}}
    about = {"name": "train", "namespace": "team"}
    cluster.put("pods", {"metadata": about, "spec": {"nodeName": C, "containers": [asks]}})
    assert_fails_and_drains_nobody(bench)
    assert f"{GPU}: 8 needed, 5 free; team/train holds 3" in bench.told
    assert f"nixlops_pod_resources: {{{GPU}: 5}}" in bench.told
    assert set(bench.statuses) == {(A, B), (B, A)}
    bench.passes(pod_resources={GPU: 5})
    assert f"only 5 of its 8 {GPU} are tested" in checks(bench, "warn")["partly-tested", C]
    assert f"partly-tested on {A}, {B}, {C}" in bench.output


def test_nodes_that_cannot_be_read_are_not_tested_in_part(bench, cluster):
    def forbid(request):
        if request.plural == "nodes":
            raise Refusal(403, "Forbidden")

    cluster.intercept, bench.hosts = forbid, {A: {}, B: {}}
    assert f"must claim all {GPU}" in bench.fails(pod_profile="infiniband")
    bench.passes(pod_profile="infiniband", gpus=8)
    assert limits(cluster.made["jobs"], GPU) == ["8"] * 2


def test_preflight_waits_for_a_ready_node_to_lose_its_taint(bench, cluster):
    def settle(request):
        if bench.server.asked["GET", "nodes"] > 1:
            spec.clear()

    spec, cluster.intercept = cluster.objects["nodes"][A]["spec"], settle
    spec["taints"] = [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    bench.passes("preflight")
    assert checks(bench, "pass")["node", None].startswith("3 of 3")


@pytest.fixture
def no_pauses(monkeypatch):
    taken = []
    clock = SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken))
    monkeypatch.setattr(patience, "time", clock)


@pytest.mark.parametrize("streams", [128, 0])
def test_a_run_passes_while_every_third_request_is_turned_away(
    bench, cluster, monkeypatch, streams
):
    refusals = itertools.cycle([None, None, Refusal(429), None, None, Refusal(409, "Conflict")])

    def refuse(request):
        if refusal := next(refusals):
            raise refusal

    monkeypatch.setattr(worker, "MAX_STREAMS", streams)
    cluster.intercept = refuse
    bench.passes()
    assert len(bench.results["tests"]) == 24
    assert not any(cluster.objects[kind] for kind in cluster.made)


def test_a_hand_over_outlasts_a_brief_fault_of_the_server(bench, cluster):
    faults = iter([Refusal(503)] * 4)

    def fail(request):
        if request.verb == "exec" and (refusal := next(faults, None)):
            raise refusal

    cluster.intercept = fail
    bench.passes()


@pytest.mark.parametrize("code", [401, 429, 503])
@pytest.mark.parametrize(("verb", "count"), [("POST", 2), ("PATCH", 2), ("exec", 5), ("log", 8)])
def test_a_server_that_fails_for_good_is_no_problem_of_any_node(
    bench, cluster, no_pauses, monkeypatch, verb, count, code
):
    def fail(request):
        asked = bench.server.asked
        if asked[verb, "jobs"] + asked[verb, "pods"] * verb.islower() >= count:
            raise Refusal(code, message="out of order")

    monkeypatch.setattr(worker, "OUTAGE_SECONDS", 0)
    cluster.intercept = fail
    assert_fails_and_drains_nobody(bench)
    assert "out of order" in bench.told
    assert not any(stored(bench, f"nodes/{name}/state.json").get("problems") for name in (A, B, C))


def test_a_node_whose_kubelet_is_out_of_reach_is_left_out_and_not_drained(
    bench, cluster, monkeypatch
):
    def fail(request):
        is_testing = request.part and stored(bench, "run.json").get("handing_over") is False
        if is_testing and cluster.find("pods", request.name)["spec"].get("nodeName") == C:
            raise Refusal(500, message="error dialing backend")

    monkeypatch.setattr(worker, "OUTAGE_SECONDS", 0)
    cluster.intercept = fail
    assert_fails_and_drains_nobody(bench)
    assert "lost contact with its pod" in bench.told
    assert bench.statuses[A, B] == "pass"


@pytest.mark.parametrize("is_openshift", [True, False])
def test_a_cluster_that_assigns_users_gets_pods_that_name_none(bench, cluster, is_openshift):
    def constrain(plural, pod):
        """As restricted-v2. On OpenShift, an administrator's dry run is not held to it."""
        if plural == "pods" and ("ownerReferences" in pod["metadata"] or not is_openshift):
            security = pod["spec"]["containers"][0]["securityContext"]
            if security.setdefault("runAsUser", 1000650000) != 1000650000:
                raise Refusal(403, message="no security context constraint allows that")

    cluster.admit = constrain
    cluster.api_groups = {"security.openshift.io"} if is_openshift else set()
    bench.passes(pod_profile="restricted")
    assert "runAsUser" not in (bench.latest / "manifests/nixlbench-x86_64.yaml").read_text()


def test_elsewhere_etcd_names_its_user_since_its_image_runs_as_root(bench):
    bench.passes(steps="render")
    assert "runAsUser: 65532" in (bench.latest / "manifests/nixlbench-x86_64.yaml").read_text()


@pytest.mark.parametrize("labels", [{QUEUE: "team"}, {}], ids=["named", "the namespace's default"])
def test_only_the_queue_starts_its_jobs(bench, cluster, labels):
    def suspend(plural, job):
        """As Kueue's webhook, which also gives a Job the default queue."""
        if plural == "jobs":
            job["metadata"]["labels"].setdefault(QUEUE, "default")
            job["spec"]["suspend"] = True

    def admit_all(request):
        assert request.command != "PATCH" or "suspend" not in request.body["spec"]
        if (request.verb, request.plural) == ("watch", "events") and once.acquire(blocking=False):
            for job in cluster.made["jobs"]:
                cluster.start_pod(job)

    cluster.admit, cluster.intercept, once = suspend, admit_all, threading.Lock()
    bench.passes(pod_metadata={"labels": labels})
    assert "The Jobs are in a queue" in bench.output
    queues = {job["metadata"]["labels"][QUEUE] for job in cluster.made["jobs"]}
    assert queues == {labels.get(QUEUE, "default")}
    assert cluster.made["deployments"][0]["metadata"]["labels"].get(QUEUE) == labels.get(QUEUE)


def test_a_pod_that_its_queue_evicts_is_named_and_not_mistaken_for_the_next(bench, cluster):
    def evict(job):
        cluster.tell(job, "Stopped", "Preempted to accommodate a workload")
        cluster.stop_pods(job)
        cluster.start_pod(cluster.find("jobs", job))

    def refuse(request):
        """The exec learns of it before the watch."""
        if request.verb == "exec" and "-3-" in request.name and once.acquire(blocking=False):
            threading.Timer(0.3, evict, [request.name.rpartition("-")[0]]).start()
            raise Refusal(404, "NotFound")

    cluster.intercept, once = refuse, threading.Lock()
    assert_fails_and_drains_nobody(bench)
    assert "was deleted (Stopped: Preempted to accommodate a workload)" in bench.told


def test_only_a_named_node_and_its_peers_get_pods(tmp_path):
    cluster = standin_api.Cluster(SimulatedNodes(tmp_path, 7), {"rdma/ib": "63"})
    bench = InProcess(tmp_path, ["localhost"], nixlops_gpus="auto", nixlops_suite=[ON_GPUS])
    with (
        standin_api.Server(cluster).serving() as server,
        simulated_cluster.connected(bench, server.server_port),
    ):
        bench.passes(suspects="*2")
    assert len(stored(bench, "cluster.json")["nodes"]) == 5
    assert f"Passed against gpu-0003, gpu-0004, gpu-0006, {A}: {C}." in bench.output
