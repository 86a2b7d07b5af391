"""From lldpctl's output and a stand-in /sys to each rail's switch."""

from dataclasses import replace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.facts import lldp, stack
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from support import plans
from support.gpu_node import GpuNode, Nic, link, write
from support.plans import switches_of
from support.runs import ROOT
from support.stored_runs import node

ROCE = {"link_layer": "Ethernet"}
MANAGEMENT = Nic("mlx5_0", "0000:40:00.0", rate=25, has_default_route=True, **ROCE)
RAILS = [Nic(f"mlx5_{n}", f"0000:4{n}:00.0", **ROCE) for n in (1, 2)]
BOND = Nic("mlx5_bond_1", "0000:41:00.0", members=(200, 200), **ROCE)


def record(interface, name, mac=None, via="LLDP", role="Bridge"):
    fields = {"via": via, "chassis.mac": mac or f"id-{name}", "chassis.name": name}
    fields[f"chassis.{role}.enabled"] = "on"
    return "".join(f"lldp.{interface}.{key}={value}\n" for key, value in fields.items())


def machine_with(root, script, nics=()):
    folder = GpuNode(gpus=0, nics=0, layout=list(nics)).install(root)
    write(folder, {"lldpctl": f"#!/bin/sh\n{script}\n"})
    (folder / "lldpctl").chmod(0o755)
    return Machine({"PATH": str(folder)}, root)


def printing(**heard):
    return f"echo '{''.join(record(interface, name) for interface, name in heard.items())}'"


def planned(machine, env=None, **fabric):
    found = stack.survey(machine, False, 30, [])
    facts = {"stack": found["stack"], "lldp": lldp.switches(machine, found["stack"]["ports"])}
    own = {"fabric": plans.fabric(**fabric), "environment": {"env": env or {}}}
    nodes = {name: plans.node(name, plans.CURRENT, **facts) | own for name in "ab"}
    return switches_of(plans.plan_for(nodes)).get("a")


def test_the_output_of_lldpd_1_0_16():
    heard = lldp.read_neighbours((ROOT / "tests/fixtures/lldpctl.stdout").read_text())
    assert {interface: chassis["name"] for interface, chassis in heard.items()} == {
        "eth0": "mgmt",
        "eth1": "leaf1.example.com",
        "eth2": "cumulus",
        "eth3": "cumulus",
        "eth4.7": "leaf9",
    }
    assert (heard["eth3"]["id"], heard["eth4.7"]["id"]) == ("9e:22:c1:c8:96:a8", "rack-9")


@pytest.mark.parametrize(
    ("other", "names"),
    [
        (record("eth0", "a-nic", role="Station"), ["x"]),
        (record("eth0", "x(SERIAL)", via="CDPv2"), ["x"]),
        (record("eth0", "y"), []),
    ],
)
def test_a_second_neighbour(other, names):
    heard = lldp.read_neighbours(other + record("eth0", "x"))
    assert [chassis["name"] for chassis in heard.values()] == names


@pytest.mark.parametrize(
    ("given", "leaves"),
    [
        ({}, ["x", "y"]),
        ({"rails": "eth2"}, ["y"]),
        ({"switch": {1: "z"}}, ["x", "z"]),
        ({"switch": "none"}, None),
        ({"rails": "none"}, None),
        ({"rails": "none", "env": {"UCX_NET_DEVICES": "mlx5_2:1"}}, ["y"]),
        ({"expect_rdma": False}, None),
        ({"expect_rdma": False, "env": {"UCX_NET_DEVICES": "eth1"}}, ["x"]),
    ],
)
def test_only_the_ports_that_tests_use_count(tmp_path, given, leaves):
    script = printing(eth0="management", eth1="x", eth2="y")
    assert planned(machine_with(tmp_path, script, [MANAGEMENT, *RAILS]), **given) == leaves


@pytest.mark.parametrize("given", [{}, {"rails": "none"}, {"expect_rdma": False}])
@pytest.mark.parametrize("kind", ["InfiniBand", "Ethernet"])
def test_the_management_switch_does_not_stand_in_for_a_silent_fabric(tmp_path, given, kind):
    nics = [MANAGEMENT, *(replace(nic, link_layer=kind) for nic in RAILS)]
    machine = machine_with(tmp_path, printing(eth0="management"), nics)
    is_used = kind == "InfiniBand" and "expect_rdma" in given  # TCP has no other interface
    assert planned(machine, **given) == (["management"] if is_used else None)


def test_a_bond_is_on_the_switches_of_its_active_members(tmp_path):
    machine = machine_with(tmp_path, printing(eth1p0="y", eth1p1="x"), [MANAGEMENT, BOND])
    net = tmp_path / "sys/class/net"
    link(net / "bond1.5/lower_bond1", net / "bond1")
    assert planned(machine) == planned(machine, rails="bond1.5") == ["x+y"]
    write(net, {"bond1/bonding/active_slave": "eth1p0\n"})
    assert planned(machine) == planned(machine, rails="bond1.5") == ["y"]


def test_each_port_of_one_device_has_its_own_interface(tmp_path):
    machine = machine_with(tmp_path, printing(eth0="x", eth0d1="y"), RAILS[:1])
    device = tmp_path / "sys/class/infiniband/mlx5_1"
    write(device, {"device/net/eth0/dev_port": "0", "device/net/eth0d1/dev_port": "1"})
    link(device / "ports/2", device / "ports/1")
    assert planned(machine) == ["x", "y"]


@pytest.mark.parametrize("ending", ["exit 1", "exec /bin/sleep 30"])
def test_an_lldpctl_that_fails_or_hangs_gives_no_labels(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(lldp, "_ANSWER_SECONDS", 0.2)
    assert planned(machine_with(tmp_path, f"{printing(eth0='x')}; {ending}", RAILS)) is None


def shown(*heard):
    """For each node, the names and ids of the switches of its one port."""
    nodes = {name: node(name, nics=1) for name in "abcd"[: len(heard)]}
    for found, own in zip(nodes.values(), heard, strict=True):
        found["facts"]["lldp"] = {"mlx5_0:1": [{"name": n, "id": i} for n, i in own]}
    return [own[0] for own in switches_of(plans.plan_for(nodes)).values()]


def test_switches_go_by_their_chassis():
    assert shown([("x", "1")], [("x", "2")], [("x", "1")]) == ["x (1)", "x (2)", "x (1)"]
    assert shown([("localhost.localdomain", "1")], [("", "2")]) == [
        "localhost.localdomain (1)",
        "2",
    ]


def test_a_node_at_the_other_end_is_no_switch():
    assert shown([("B.example.com", "1")], [("a", "2")]) == []


def test_a_pair_of_switches_is_one_leaf_if_most_of_its_nodes_are_on_both():
    x, y = ("x", "1"), ("y", "2")
    assert shown([x, y], [y, x], [y]) == ["x+y"] * 3
    assert shown([x, y], [x], [x]) == ["x+y", "x", "x"]


def test_names_are_made_harmless_and_stay_apart():
    names = shown([("x\x1b\n\u202ey", "1")], [("x y", "1")], [("z" * 255, "3")])
    assert names == ["x y #1", "x y #2", "z" * 77 + "..."]
