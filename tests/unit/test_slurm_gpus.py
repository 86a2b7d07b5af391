"""A run uses the GPUs that its job holds and no other, and blames no node for what it lacks."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.module_utils.facts import stack
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.slurm import share
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.checks import Check
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import rails
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan.fabric import NodeFabric
from support import plans
from support.gpu_node import MISMATCH, GpuNode, uuid

NO_DEVICES = "echo No devices were found; exit 6"


def facts_of(root, **node):
    machine = Machine({"PATH": str(GpuNode(**node).install(root))}, root)
    return stack.survey(machine, True, 60, [])


def held(count, given="", barred=0, listed=8, in_image=False):
    return share.Share(listed, count, given.split(","), barred, in_image)


@pytest.mark.parametrize(
    ("seen", "step", "used", "in_part"),
    [
        (8, held(8, "0,1,2,3,4,5,6,7"), range(8), False),
        (8, held(8), range(8), False),
        (8, held(0, listed=0), range(8), False),  # Slurm does not hand them out
        (2, held(2, "0,1", barred=6), [0, 1], True),
        (2, held(2, "0,1", in_image=True), [0, 1], True),  # which has only their device files
        (8, held(2, "2,7"), [2, 7], True),  # no cgroup
        (8, held(1, uuid(5)), [5], True),
        (8, held(7, "0,1,2,3,4,5,6", listed=7), range(7), True),
    ],
)
def test_a_step_is_left_with_its_own_gpus(tmp_path, seen, step, used, in_part):
    facts = facts_of(tmp_path, gpus=seen, on_bus=8)
    assert step.confine(facts) == in_part
    for listing in (facts["gpus"]["devices"], facts["stack"]["gpu_details"]):
        assert [gpu["uuid"] for gpu in listing] == list(map(uuid, used))
    assert step.lack(facts) is None


@pytest.mark.parametrize("gpus", [range(8), (2, 3, 6, 7)])
def test_a_default_run_pins_every_held_gpu_to_a_nic_beside_it(tmp_path, gpus):
    facts = facts_of(tmp_path)
    held(len(gpus), ",".join(map(str, gpus))).confine(facts)
    node = NodeFabric(plans.node("a") | {"facts": facts, "fabric": plans.fabric(rails="auto")})
    found = rails.of_nodes({"a": node, "b": node}, pytest.fail)["a"]
    assert [(r["gpu"], r["nic"]) for r in found] == [(uuid(n), f"mlx5_{n}:1") for n in gpus]


@pytest.mark.parametrize(
    ("instead", "step", "cause"),
    [
        ("", held(0), "holds none of its 8"),
        (NO_DEVICES, held(0, barred=8), "holds none of its 8"),
        (NO_DEVICES, held(8, barred=8), "No devices were found; check gres.conf"),
        (NO_DEVICES, held(8, in_image=True), "check the image"),
        ("", held(2), "does not say which"),
        ("", held(2, "MIG-1,MIG-2"), "does not say which"),
    ],
)
def test_what_the_set_up_withholds_never_reaches_the_checks(tmp_path, instead, step, cause):
    with pytest.raises(NixlopsError, match=cause):
        step.confine(facts_of(tmp_path, instead=instead))


@pytest.mark.parametrize(
    ("instead", "step"), [(NO_DEVICES, held(8)), (MISMATCH, held(2, "0,1", barred=6))]
)
def test_a_fault_of_the_node_does_reach_them(tmp_path, instead, step):
    facts = facts_of(tmp_path, instead=instead)
    step.confine(facts)
    assert facts["gpus"]["fault"]


def test_a_gpu_that_is_held_and_not_seen_is_no_pass(tmp_path):
    assert "sees 7 of the 8" in held(8).lack(facts_of(tmp_path, gpus=7))


@pytest.mark.parametrize(
    ("name", "own", "outcome"),
    [
        ("fleet-gpus", None, ("fail", True)),
        ("fleet-gpus", share.PART, ("warn", False)),
        ("fleet-gpus", share.NONE, ("warn", False)),
        ("gpu-count", share.PART, ("fail", False)),
        ("gpu-lost", share.PART, ("fail", True)),
    ],
)
def test_a_count_that_slurm_has_decided_drains_nobody(name, own, outcome):
    check = share.excused(Check(name, "fail", "", faulty=True), own)
    assert (check.level, check.faulty) == outcome
