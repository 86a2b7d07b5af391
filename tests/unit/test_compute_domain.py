"""The ComputeDomain of a run, against the stand-in API server."""

import json

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube import compute_domain
from support import layouts, simulated_cluster, simulated_nodes, standin_api
from support.in_process import InProcess
from support.standin_api import DRA_GROUP, Refusal

A, B, C = (f"gpu-000{number}" for number in range(3))
CLIQUE = {"nvidia.com/gpu.clique": f"{layouts.RACK}.1", "nvidia.com/gpu.product": "NVIDIA-GB200"}
ON_GPUS = {"start_block_size": "64MiB", "initiator_seg_type": "VRAM", "target_seg_type": "VRAM"}


def label(cluster, labels):
    for name in (A, B):
        cluster.objects["nodes"][name]["metadata"]["labels"] = labels


def claims(cluster):
    """By node, the templates of the claims that its worker's container uses."""
    found = {}
    for job in cluster.made["jobs"]:
        spec = job["spec"]["template"]["spec"]
        [terms] = spec["affinity"]["nodeAffinity"].values()
        [node] = terms["nodeSelectorTerms"][0]["matchFields"][0]["values"]
        named = {c["name"]: c["resourceClaimTemplateName"] for c in spec.get("resourceClaims", ())}
        found[node] = [
            named[c["name"]] for c in spec["containers"][0]["resources"].get("claims", ())
        ]
    return found


def over_nvlink(bench):
    tests = (test for test in bench.results["tests"] if "nvlink" in test["case"])
    return {(test["initiator"], test["target"], test["status"]) for test in tests}


def warning(bench):
    checks = json.loads((bench.latest / "cluster.json").read_text())["checks"]
    [check] = (check for check in checks if check["id"] == "compute-domain")
    assert check["level"] == "warn"
    return check["message"]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return simulated_nodes.SimulatedNodes(tmp_path_factory.mktemp("nodes"), 3)


@pytest.fixture
def cluster(simulated, monkeypatch):
    """A and B share a clique. A pod has a channel only if it has claimed one."""
    simulated.workers.clear()
    cluster = standin_api.Cluster(simulated, {"rdma/ib": "63"})
    cluster.api_groups.add(DRA_GROUP)
    label(cluster, CLIQUE)
    facts, ranks_of = simulated.facts, simulated_nodes.ranks_of

    def in_pod(node):
        found = facts(node)
        found["stack"]["imex"]["running"] = None
        found["stack"]["imex_channels"] = len(claims(cluster)[node])
        return found

    def by_its_path(test, **outcome):
        nvlink = {"protocol": "zero-copy | cuda_ipc/cuda", "gb_s": 560, "traffic": {}}
        return ranks_of(test, **outcome | (nvlink if test.case.get("within_clique") else {}))

    monkeypatch.setattr(simulated, "facts", in_pod)
    monkeypatch.setattr(simulated_nodes, "ranks_of", by_its_path)
    monkeypatch.setattr(compute_domain, "_TEMPLATE_SECONDS", 0)
    return cluster


@pytest.fixture
def bench(tmp_path, cluster):
    bench = InProcess(tmp_path, ["localhost"], nixlops_pairs="ring")
    bench.variables |= {"nixlops_gpus": "auto", "nixlops_suite": [ON_GPUS]}
    with (
        standin_api.Server(cluster).serving() as server,
        simulated_cluster.connected(bench, server.server_port),
    ):
        yield bench


def test_the_pods_of_a_clique_claim_a_domain_that_goes_with_its_run(bench, cluster):
    bench.passes()
    [domain], jobs = cluster.made["computedomains"], cluster.made["jobs"]
    about, template = domain["metadata"], domain["spec"]["channel"]["resourceClaimTemplate"]["name"]
    assert claims(cluster) == {A: [template], B: [template], C: []}
    assert (
        about["labels"]["nixlops.bench/run"] == jobs[0]["metadata"]["labels"]["nixlops.bench/run"]
    )
    assert {o["uid"] for o in about["ownerReferences"]} == {j["metadata"]["uid"] for j in jobs}
    assert over_nvlink(bench) == {(A, B, "pass"), (B, A, "pass")}
    assert cluster.objects["computedomains"] == {}
    twin = json.loads((bench.latest / "plan.json").read_text())["cases"][-1]
    assert twin["env"]["UCX_TLS"] == "rc_x,rc,dc_x,dc,cuda_copy,cuda_ipc"
    assert "resourceClaims" not in (bench.latest / "manifests/nixlbench-x86_64.yaml").read_text()


def test_clean_up_removes_it_after_a_killed_controller(bench, cluster):
    bench.fails(stop_before="follow")
    assert len(cluster.objects["computedomains"]) == 1
    bench.passes("cleanup")
    assert cluster.objects["computedomains"] == {}


def test_it_is_removed_even_if_no_job_came_to_own_it(bench, cluster):
    def refuse_jobs(plural, item):
        if plural == "jobs":
            raise Refusal(403, "Forbidden", "exceeded quota")

    cluster.admit = refuse_jobs
    bench.fails()
    assert "exceeded quota" in bench.output
    assert len(cluster.made["computedomains"]) == 1 and cluster.objects["computedomains"] == {}


def refuse_domains(plural, item):
    if plural == "computedomains":
        raise Refusal(403, "Forbidden", "a webhook denies it")


@pytest.mark.parametrize(
    ("traits", "cause"),
    [
        ({"api_groups": set()}, "no CRD for a ComputeDomain"),
        ({"forbidden": {("delete", "computedomains")}}, "default: delete computedomains"),
        ({"has_dra_driver": False}, "got no ResourceClaimTemplate"),
        ({"admit": refuse_domains}, "a webhook denies it"),
    ],
)
def test_without_a_domain_the_nics_are_tested_unless_nvlink_is_asked_for(
    bench, cluster, traits, cause
):
    vars(cluster).update(traits)
    bench.fails(nvlink=True)
    message = bench.results["findings"][0]["message"]
    assert "nixlops_nvlink is true, but " in message and cause in message
    assert cluster.made["jobs"] == []
    bench.passes()
    assert cause in warning(bench)
    assert over_nvlink(bench) == {(A, B, "skipped"), (B, A, "skipped")}
    assert "compute-domain on the cluster" in " ".join(bench.results["coverage"])
    assert cluster.objects["computedomains"] == {}


@pytest.mark.parametrize(
    "labels",
    [
        {},
        CLIQUE | {"nvidia.com/gpu.clique": "00000000-0000-0000-0000-000000000000.32766"},
        CLIQUE | {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"},
    ],
)
def test_nodes_without_a_clique_get_none(bench, cluster, labels):
    label(cluster, labels)
    bench.passes()
    assert cluster.made["computedomains"] == [] and over_nvlink(bench) == set()
    assert "no two nodes share an NVLink clique" in bench.fails(nvlink=True)


@pytest.mark.parametrize(
    "given", [{"nvlink": False}, {"options": {"enable_vmm": True}, "rails": "all"}]
)
def test_whoever_opts_out_gets_none(bench, cluster, given):
    bench.passes(**given)
    assert cluster.made["computedomains"] == [] and over_nvlink(bench) == set()


def test_the_users_own_domain_is_used(bench, cluster):
    cluster.put("resourceclaimtemplates", {"metadata": {"name": "my-channel"}})
    own = {
        "resourceClaims": [{"name": "mine", "resourceClaimTemplateName": "my-channel"}],
        "containers": [{"name": "worker", "resources": {"claims": [{"name": "mine"}]}}],
    }
    bench.passes(pod_spec=own)
    assert cluster.made["computedomains"] == [] and claims(cluster)[A] == ["my-channel"]
    assert over_nvlink(bench) == {(A, B, "pass"), (B, A, "pass")}


def test_a_file_cannot_test_nvlink(bench):
    assert "only a controller can prove that path" in bench.fails(steps="render", nvlink=True)
