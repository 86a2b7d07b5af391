"""`nixlops_switch`: how it is written, what it does to the plan, and what a later run keeps."""

import pytest
import yaml
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import inheritance
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support import layouts, plans
from support.plans import seats_of, switches_of
from support.stored_runs import node, store

from nixlops import NixlopsError

SAMPLE = {"pairs": "sample:2", "suite": [{"op_type": "WRITE", "start_block_size": "64MiB"}]}


def labelled(labels, **traits):
    return {name: node(name, switch=label, **traits) for name, label in labels.items()}


def planned(switch, rails="all", **traits):
    plan = plans.plan_for(labelled({"a": switch, "b": None}, rails=rails, **traits))
    assert "b" not in switches_of(plan)
    return switches_of(plan).get("a")


@pytest.mark.parametrize(
    ("written", "leaves"),
    [
        (" Leaf  1 ", ["Leaf 1"]),
        (7, ["7"]),
        (0, ["0"]),
        ("1.10", ["1.10"]),
        ("1c:34:da:00:00:01", ["1c:34:da:00:00:01"]),
        ("MF0;ib-leaf:MQM8700/U1", ["MF0;ib-leaf:MQM8700/U1"]),
        ({0: "x", 1: "X"}, ["x"]),
        ({1: "y"}, [None, "y"]),
        ([None, "y"], [None, "y"]),
        ("x,", ["x", None]),
        ([1, 2], ["1", "2"]),
        *((nothing, None) for nothing in (None, "", "auto", {}, [], "None", False, "off")),
    ],
)
def test_a_value(written, leaves):
    assert planned(written) == leaves


@pytest.mark.parametrize(
    "written",
    [
        {0: "x", 1: "y"},
        {"1": "y", "00": "x"},
        {"rail0": "x", "Rail-1": "y"},
        {"MLX5_0": "x", "mlx5_1:1": "y", "eth0": "management"},
        {0: "x", "mlx5_0": "x", "mlx5_1": "y"},
        ["x", "y"],
        "[x, y]",
        "x, y",
        '{"0": "x", "1": "y"}',
        "{1:y,0:x}",
        "{1=y, 0=x}",
        "1:y,0:x",
        "1: y, 0: x",
        "mlx5_1:1=y,mlx5_0=x",
    ],
)
def test_each_way_to_name_two_rails(written):
    assert planned(written) == ["x", "y"]
    stored = plans.fabric(switch=written)["switch"]
    assert plans.fabric(switch=stored)["switch"] == stored


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({2: "x"}, "of a names rail 2, and the node has rails 0 to 1"),
        (["x", "y", "z"], "of a names rail 2"),
        ({"mlx5_7": "x"}, r"of a names the NIC mlx5_7, which the node lacks \(did you mean"),
        ({"spine": "x"}, "the NIC spine, which the node lacks; it has lo, eth0, mlx5_0:1"),
        ({0: "x", "mlx5_0": "y"}, "puts rail 0 on both x and y"),
        ({"mlx5_0": "x", "mlx5_0:1": "y"}, "puts mlx5_0:1 on both x and y"),
        ("0=x,0=y", "names 0 twice"),
        ("0=x,y", "names a rail for only some"),
        ({-1: "x"}, "has the key -1"),
        ({0: ["x", "y"]}, "in the place of a switch's name"),
        ([{0: "x"}], "in the place of a switch's name"),
        ("{0: x", "not valid JSON or YAML"),
        ("leaf[1-2]", "no switch's name"),
        ("x\x1b[2J", "no switch's name"),
        (yaml.safe_load("1.10"), "1.10 cannot be told from 1.1"),
    ],
)
def test_a_mistake_is_refused_by_name(written, cause):
    with pytest.raises(NixlopsError, match=f"nixlops_switch.*{cause}"):
        planned(written)


def test_a_run_on_fewer_rails_takes_the_mapping_for_all():
    by_nic = {"mlx5_0": "x", "mlx5_1": "y"}
    assert planned(by_nic, rails="mlx5_1") == ["y"]
    assert planned(by_nic, rails="none") is planned(["x", "y"], rails="none") is None
    assert planned(["x", "x"], rails="none") == ["x"]
    storage = plans.plan_for(labelled({"a": {9: "x"}}), suite=[{"backend": "POSIX"}])
    assert switches_of(storage) == {}


def test_a_nic_that_is_named_like_a_rail_is_the_nic():
    nics = {"interfaces": {"rail1": 100, "rail2": 100}, "rails": "rail1,rail2"}
    assert planned({"rail1": "x", "rail2": "y"}, **nics) == ["x", "y"]


def test_a_port_that_is_gone_is_no_mistake_in_the_mapping(tmp_path_factory):
    fabric = plans.fabric(switch={f"mlx5_{n + 1}": n for n in range(4)})
    designs = {"a": layouts.l40s(), "b": layouts.changed(layouts.l40s(), "mlx5_2")}
    nodes = {name: plans.node(name, plans.CURRENT) | {"fabric": fabric} for name in designs}
    for name, design in designs.items():
        nodes[name]["facts"] |= layouts.survey(design, tmp_path_factory)
    found = switches_of(plans.plan_for(nodes))
    assert found == {"a": [*"00112233"], "b": ["0", "0", None, None, *"2233"]}


@pytest.mark.parametrize(
    ("labels", "seats"),
    [
        ([None] * 4, "abcd"),
        (["y", "x", "y", "x"], "acbd"),
        ([None, "x", "none", "y", None, "x"], "bfdace"),
        (["x0,x1", "y0,y1", ",x1", "y0,y1", "x0,x1"], "aecbd"),
        (["x0,x1", "x0,y1", "x0,x1", "y0,y1"], "acbd"),
    ],
)
def test_the_nodes_of_a_leaf_sit_together(labels, seats):
    plan = plans.plan_for(labelled(dict(zip("abcdef", labels, strict=False)), rails="all"))
    assert seats_of(plan) == seats


@pytest.mark.parametrize(
    ("bad", "cause"), [({5: "x"}, "nixlops_switch of c names rail 5"), ([[]], "c: nixlops_switch")]
)
def test_a_mistake_on_any_node_stops_the_run_before_a_test_and_drains_nobody(fake, bad, cause):
    fake.hosts["c"]["nixlops_switch"] = bad
    assert cause in fake.fails()
    assert not list(fake.latest.glob("logs/*"))
    assert (fake.latest / "bad-nodes.txt").read_text() == ""


def test_a_later_run_inherits_each_switch_for_its_own_node_only(fake):
    fake.hosts = {name: {"nixlops_switch": "x"} for name in "abc"} | {"d": {}}
    fake.passes()
    found = inheritance.of_run(RunFolder(fake.latest), lambda _: False)
    assert "nixlops_switch" not in found["fallback"]
    fake.hosts = {"a": {}, "b": {}, "c": {"nixlops_switch": "y"}, "d": {}, "e": {}}
    fake.passes(resume="latest")
    assert switches_of(RunFolder(fake.latest).plan) == {"a": ["x"], "b": ["x"], "c": ["y"]}
    assert RunFolder(fake.latest).resumption["changed"] == {}


def resumed_plan(first, labels):
    return RunFolder(
        store(first.with_name("second"), labels, resumes=RunFolder(first), **SAMPLE)
    ).plan


@pytest.mark.parametrize("has_seats", [True, False])
def test_a_resumed_sample_keeps_its_pairs_whatever_the_labels_say(tmp_path, monkeypatch, has_seats):
    plan_for = plans.plan_for
    with monkeypatch.context() as patch:
        if not has_seats:
            patch.setattr(plans, "plan_for", lambda *a, **k: without_seats(plan_for(*a, **k)))
        first = store(tmp_path / "first", labelled(dict.fromkeys("abcdefgh")), **SAMPLE)
    plan = resumed_plan(first, labelled(dict(zip("abcdefgh", "xyxyxyxy", strict=True))))
    assert ("seats" in plan) == has_seats
    assert {test.is_kept for test in schedule.all_tests(plan)} == {True}


def without_seats(plan):
    del plan["seats"]
    return plan


@pytest.mark.parametrize(("nodes", "seats"), [("abdef", "aebdf"), ("eabcd", "acbde")])
def test_with_other_nodes_the_rest_keep_their_seats(tmp_path, nodes, seats):
    first = store(tmp_path / "first", labelled(dict(zip("abcd", "xyxy", strict=True))), **SAMPLE)
    assert seats_of(resumed_plan(first, labelled(dict.fromkeys(nodes)))) == seats
