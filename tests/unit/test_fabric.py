"""The profile that the nodes call for, and the resources that a pod claims."""

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube import fabric
from support.plans import settings
from support.standin_api import node

EFA, NFD = "vpc.amazonaws.com/efa", "feature.node.kubernetes.io"
GKE = [f"networking.gke.io.networks/rdma-{number}" for number in range(2)]


def nodes(*offers, label=None):
    """Each of `offers` is one node's."""
    labels = {label: "true"} if label else {}
    return [node(f"n{n}", dict.fromkeys(own, "8"), labels) for n, own in enumerate(offers)]


def options(**given):
    return settings(launcher="kubernetes", **given).pods


@pytest.mark.parametrize(
    ("fleet", "given", "profile"),
    [
        (nodes([], []), {}, "tcp"),
        (nodes([], label=f"{NFD}/pci-10de.present"), {}, "tcp"),
        (nodes(["example.com/lib", "example.com/processors"]), {}, "tcp"),
        (nodes(["rdma/ib"], ["rdma/ib"], []), {}, "infiniband"),
        (nodes(["rdma/shared_ib", "rdma/storage"]), {}, "infiniband"),
        (nodes(["nvidia.com/mlnxnics"]), {}, "infiniband"),
        (nodes(["rdma/a"], label=f"{NFD}/pci-0207_15b3.present"), {}, "infiniband"),
        (nodes(["rdma/roce_gdr"]), {}, "roce"),
        (nodes(["nvidia.com/roce_gdr"]), {}, "roce"),
        (
            nodes(GKE),
            {"pod_metadata": {"annotations": {"networking.gke.io/interfaces": 1}}},
            "roce",
        ),
        (nodes([EFA]), {}, "efa"),
        (nodes(["rdma/ib", "rdma/roce"]), {"rdma_resource": "rdma/roce"}, "roce"),
        ([], {"rdma_resource": EFA}, "efa"),
    ],
)
def test_the_profile_is_what_the_nodes_offer(fleet, given, profile):
    assert fabric.choose(fleet, options(**given), False) == profile


@pytest.mark.parametrize(
    ("fleet", "question"),
    [
        (nodes(["rdma/hca_shared_devices_a"]), "may stand for infiniband or roce"),
        (nodes(["rdma/fibre"]), "may stand for infiniband or roce"),
        (nodes(["rdma/ib", "rdma/roce"]), "may stand for infiniband or roce"),
        (nodes(["rdma/ib"], [EFA]), "may stand for efa or infiniband"),
        (nodes(["rdma/ib"], []), "offered by 1 of 2 nodes, and not by n1"),
        (nodes(GKE), "networking.gke.io/interfaces"),
        ([node("n0", {"rdma/ib": "0"})], "n0 has rdma/ib, but no node offers"),
        (nodes(["nvidia.com/hostdev"]), "n0 has nvidia.com/hostdev"),
        (nodes(["openshift.io/roce0"]), "n0 has openshift.io/roce0"),
        (nodes([], label=f"{NFD}/pci-15b3.present"), "pci-15b3"),
        (nodes([], label=f"{NFD}/rdma.capable"), "rdma.capable"),
        (nodes([], label=f"{NFD}/custom-rdma.capable"), "rdma.capable"),
    ],
)
def test_what_is_ambiguous_is_asked(fleet, question):
    found = fabric.choose(fleet, options(), False)
    assert found.level == "fail"
    assert question in found.text and "nixlops_pod_profile" in found.fix


@pytest.mark.parametrize(
    ("fleet", "profile", "claimed"),
    [
        (nodes(["rdma/ib"]), "tcp", []),
        (nodes([]), "infiniband", ["rdma/ib"]),
        (nodes(["rdma/ib1", "rdma/ib0", "rdma/roce"]), "infiniband", ["rdma/ib0", "rdma/ib1"]),
        (nodes(["rdma/ib", "nvidia.com/mlnxnics"]), "infiniband", ["rdma/ib"]),
        (
            nodes(["rdma/a", "rdma/b"], ["rdma/a", "rdma/b"], ["rdma/ib"]),
            "infiniband",
            ["rdma/a", "rdma/b"],
        ),
        (nodes(["rdma/ib"]), "roce", ["rdma/ib"]),
        (nodes([*GKE, f"{GKE[0]}.IP"]), "roce", GKE),
    ],
)
def test_a_pod_claims_the_resource_of_every_rail(fleet, profile, claimed):
    assert fabric.rdma_resources(fleet, options(pod_profile=profile)) == claimed
