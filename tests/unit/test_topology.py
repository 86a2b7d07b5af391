"""The switches that Slurm and Kubernetes know of."""

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube import topology as labels
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.slurm import (
    hostlist,
    topology,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support import plans, simulated_cluster, standin_api, standin_slurm
from support.in_process import InProcess
from support.plans import seats_of, switches_of
from support.simulated_nodes import SimulatedNodes
from support.stored_runs import node

from nixlops import NixlopsError

NODES = [f"n{number}" for number in range(1, 7)]
TREE = """\
SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[1,6]
SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n2,other[01-99]
SwitchName=s3 Level=0 LinkSpeed=1 Nodes=n[4-5]
SwitchName=idle Level=0 LinkSpeed=1
SwitchName=m1 Level=1 LinkSpeed=1 Nodes=n[1,4-6] Switches=s[1,3]
SwitchName=m2 Level=1 LinkSpeed=1 Nodes=n[1,4-6] Switches=s[1,3]
SwitchName=m3 Level=1 LinkSpeed=1 Nodes=n2,other[01-99] Switches=s2,idle
SwitchName=top Level=2 LinkSpeed=1 Nodes=n[1-2,4-6],other[01-99] Switches=m[1-3]
"""
BLOCKS = """\
BlockName=b1 BlockIndex=0 Nodes=n[1,3] BlockSize=2
BlockName=b2 BlockIndex=1 Nodes=n[2,4] BlockSize=2
AggregatedBlock=b[1-2] BlockIndex=2 Nodes=n[1-4] BlockSize=4
"""
RAILS = """\
SwitchName=a0 Nodes=n[1,3]
SwitchName=b0 Nodes=n[2,4]
SwitchName=a1 Nodes=n[1,3]
SwitchName=b1 Nodes=n[2,4]
"""
OVERLAP = "SwitchName=s1 Nodes=n[1-3]\nSwitchName=s2 Nodes=n[3-6]"


def planned(positions, nics=1, **stated):
    """Each node's leaf, or `-`; and the seats."""
    nodes = {name: node(name, nics, switch=stated.get(name)) for name in NODES}
    for name, position in positions.items():
        nodes[name]["position"] = position
    plan = plans.plan_for(nodes)
    return [switches_of(plan).get(name, "-")[0] for name in NODES], seats_of(plan)


def on_slurm(text, **given):
    return planned(topology.read(text.splitlines(), NODES), **given)


@pytest.mark.parametrize(
    ("listed", "names"),
    [
        ("gpu[08-11,003],x", "gpu08 gpu09 gpu10 gpu11 gpu003 x"),
        ("r[1-2]-n[9-10]", "r1-n9 r1-n10 r2-n9 r2-n10"),
        ("n[1-2]-ib", "n1-ib n2-ib"),
    ],
)
def test_a_hostlist(listed, names):
    assert hostlist.expand(listed) == names.split()


@pytest.mark.parametrize(
    ("text", "leaves", "seats"),
    [
        (TREE, ["s1", "s2", "-", "s3", "s3", "s1"], "164523"),
        (BLOCKS, [*["block b1", "block b2"] * 2, "-", "-"], "132456"),
        (RAILS, [*["a0+a1", "b0+b1"] * 2, "-", "-"], "132456"),
        ("", ["-"] * 6, "123456"),
        ("No topology information available", ["-"] * 6, "123456"),
        ("RingName=r RingIndex=0 Nodes=n[1-6] RingSize=6", ["-"] * 6, "123456"),
    ],
)
def test_a_topology(text, leaves, seats):
    assert on_slurm(text) == (leaves, seats)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SwitchName=s1 Nodes=n[1-", r"the line 'SwitchName=s1 Nodes=n\[1-': it has a list"),
        ("SwitchName=s1 Nodes=n[4-1]", "cannot be read"),
        ("SwitchName=s1 Nodes=n[0-99999][0-99999]", "cannot be read"),
        ("SwitchName=s1 n[1-4]", "describes no switch or block"),
        ("Nodes=n1", "describes no switch or block"),
        ("SwitchName=s1 Nodes=n1\nSwitchName=s1 Nodes=n2", "an earlier line has the same name"),
        ("BlockName=a Nodes=n1\nBlockName=b Nodes=n1", "n1 is in each of block a, block b"),
        ("SwitchName=s1 Nodes=n1\nSwitchName=m Switches=s1,m", "m is above itself"),
        (OVERLAP, "has n3 under the leaves s1, s2.*nixlops_switch=none"),
    ],
)
def test_a_malformed_topology_is_refused(text, cause):
    with pytest.raises(NixlopsError, match=cause):
        on_slurm(text)


def test_a_node_may_be_under_two_leaves_with_two_ports_or_its_own_label():
    assert on_slurm(OVERLAP, nics=2)[0][1:4] == ["s1", "s1+s2", "s2"]
    assert on_slurm(OVERLAP, n3="s1")[0][3:] == ["s2"] * 3


def test_a_name_in_two_sources_is_one_switch_only_if_both_give_it_to_a_node():
    leaves, _ = on_slurm(TREE, n3="s1")
    assert (leaves[0], leaves[2]) == ("s1 (Slurm)", "s1 (nixlops_switch)")
    leaves, seats = on_slurm(TREE, n3="s1", n6="s1", n5="none")
    assert (leaves, seats) == (["s1", "s2", "s1", "s3", "-", "s1"], "136425")


def on_kubernetes(*of_nodes):
    named = zip(NODES, of_nodes, strict=False)
    return planned(labels.positions([standin_api.node(name, labels=own) for name, own in named]))


@pytest.mark.parametrize(
    ("prefix", "upper", "leaf"),
    [
        ("fabric.topograph.run/tier-", "1", "0"),
        ("network.topology.nvidia.com/", "spine", "leaf"),
        ("topology.k8s.aws/network-node-layer-", "2", "3"),
        ("topology.k8s.aws/network-node-layer-", "3", "4"),
        ("cloud.google.com/gce-topology-", "block", "subblock"),
        ("topology.gke.io/", "cluster", "rack"),
    ],
)
def test_a_family_of_labels(prefix, upper, leaf):
    places = [("p", "x"), ("q", "x"), ("p", "y"), ("p", "x")]
    found = on_kubernetes(
        *(
            {prefix + upper: parent, prefix + leaf: own, f"{prefix}host": f"host{number}"}
            for number, (parent, own) in enumerate(places)
        )
    )
    assert found == (["x (p)", "x (q)", "y", "x (p)", "-", "-"], "143256")


def test_labels_are_used_as_far_as_they_go():
    leaf, spine = (f"network.topology.nvidia.com/{level}" for level in ("leaf", "spine"))
    found = on_kubernetes(
        {leaf: "x", spine: "p", "fabric.topograph.run/tier-0": "other"},
        {leaf: ""},
        {leaf: "y", spine: "q"},
        {spine: "p"},
        {leaf: "x"},
        {"topology.gke.io/rack": "y"},
    )
    on_y = ["y (network.topology.nvidia.com)", "-", "x", "y (topology.gke.io)"]
    assert found == (["x", "-", *on_y], "154362")


@pytest.mark.parametrize(
    "label",
    [
        "nvidia.com/gpu.clique",
        "accelerator.topograph.run/domain",
        "network.topology.nvidia.com/accelerator",
        "topology.k8s.aws/ultraserver-id",
    ],
)
def test_an_nvlink_domain_is_no_leaf_but_sits_together(label):
    assert on_kubernetes(*({label: domain} for domain in "xyxy")) == (["-"] * 6, "132456")


@pytest.fixture
def simulated(tmp_path):
    nodes = SimulatedNodes(tmp_path, 3)
    return nodes, InProcess(tmp_path, nodes.names, nixlops_gpus="auto", nixlops_rails="mlx5_0")


def test_a_run_on_kubernetes(simulated):
    nodes, bench = simulated
    cluster = standin_api.Cluster(nodes, {"rdma/ib": "63"})
    for name, rack in zip(nodes.names, "xyx", strict=True):
        cluster.objects["nodes"][name]["metadata"]["labels"] = {"topology.gke.io/rack": rack}
    with (
        standin_api.Server(cluster).serving() as server,
        simulated_cluster.connected(bench, server.server_port),
    ):
        bench.passes()
    assert list(switches_of(RunFolder(bench.latest).plan).values()) == [["x"], ["y"], ["x"]]


def test_a_run_on_slurm(simulated):
    nodes, bench = simulated
    with standin_slurm.cluster(bench, nodes) as login:
        job = (login.folder / "job").read_text()
        (login.folder / "topology").write_text("SwitchName=s1 Nodes=gpu-[0000,0002\n")
        bench.fails()
        assert "scontrol show topology cannot be used: the line 'SwitchName=s1" in bench.output
        assert "nixlops_switch=none" in bench.output
        assert not (login.folder / "salloc").exists()
        bench.passes(switch="none")
        assert switches_of(RunFolder(bench.latest).plan) == {}
        (login.folder / "topology").write_text("SwitchName=s1 Nodes=gpu-[0000,0002]\n")
        (login.folder / "salloc").unlink()
        (login.folder / "job").write_text(job)
        bench.passes()
    assert seats_of(RunFolder(bench.latest).plan) == "021"
