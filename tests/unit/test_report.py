"""Load, switches and colliding flows in the terminal, the CSV, JUnit and the sign-off table."""

import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import (
    Finding,
    Load,
    Route,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import (
    files,
    planned,
    seating,
    terminal,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.grades import Grades
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.signoff import SignOff
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.criteria import Criteria
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict.inquiry import Inquiry, Site
from support import made_up, plans
from support.made_up import fabric, reach, transfer
from support.stored_runs import nodes


def csv_lines(results):
    return list(csv.DictReader("".join(files.as_csv(results)).splitlines()))


def junit(results):
    return ElementTree.fromstring("".join(files.as_junit(results)).encode()).find("testsuite")


def sign_off(results):
    return SignOff(results, Grades(results))


def test_the_last_line_states_the_load_between_its_start_and_its_end():
    results = fabric(4)
    results.load = {"duplex": Load([], "pass", share=0.9), **results.load}
    results.speed_is_judged = False
    line = "PASS: 16 pass; {} under load ({}); speed not judged"
    assert terminal.verdict_line(results) == line.format("70% of line rate", "bisection")
    del results.load["bisection"]
    assert terminal.verdict_line(results) == line.format("90% of line rate", "duplex")
    results.load = {"duplex": Load([], gb_s=204800)}
    assert terminal.verdict_line(results) == line.format("204800 GB/s", "duplex")


def test_a_failed_pattern_alone_shows_in_every_format():
    results = fabric(4)
    results.status = "fail"
    results.load["incast"] = Load([], "fail", 15, 50, 0.3, 0.45, slowest_sender=0.1)
    assert terminal.verdict_line(results).endswith("under load (bisection, incast failed)")
    [line] = (line for line in csv_lines(results) if line["status"] != "pass")
    assert (line["id"], line["status"], line["share"]) == ("load+incast", "failed", "0.3")
    suite = junit(results)
    assert (suite.get("tests"), suite.get("failures")) == (str(len(suite)), "1")
    assert suite.find("testcase[@name='incast']/failure").get("message") == (
        "incast: 30% of line rate (15 of 50 GB/s); the floor is 45%; "
        "the slowest sender got 10% of its fair part"
    )


def test_a_switch_finding_alone_shows_in_every_format_and_its_name_stays_text():
    results = fabric(20, leaves=2, leaf="=leaf")
    made_up.thin_uplink(results, 1, 0)
    assert results.load["bisection"].status == "pass"
    text = terminal.results_text(results)
    assert "switch: =leaf-1-0: its uplinks carry 25%" in text
    assert "10 node(s) behind it, not to be drained for this: gpu-1, gpu-3" in text
    assert text.splitlines()[-1].startswith("FAIL: 80 pass, 1 switch problem(s); 47% of line")
    lines = csv_lines(results)
    assert [line["id"] for line in lines if line["status"] != "pass"] == ["switch+=leaf-1-0"]
    assert not any(cell.startswith("=") for line in lines for cell in line.values())
    assert {line["target_switch"] for line in lines if line["kind"] == "flow"} == {
        "'=leaf-0-0",
        "'=leaf-1-0",
    }
    assert junit(results).find("testcase[failure]").get("name") == "=leaf-1-0"


def test_the_next_step_for_drained_nodes_is_not_that_of_their_switch():
    results = fabric(4, leaves=2)
    made_up.thin_uplink(results, 1, 0)
    for node in ("gpu-1", "gpu-3"):
        made_up.slow_nic(results, node, 0)
    assert terminal.next_step(results).endswith("(bad-nodes.txt); then drain it")


def test_colliding_flows_take_one_line_and_hide_no_other_warning():
    results = fabric(32, rails=2, peers=4)
    made_up.collide(results)
    reach(results.tests[-1], 0.96).doubt(made_up.DOUBT)
    lines = terminal.results_text(results).splitlines()
    assert [line.split()[-1] for line in lines[1:11]] == ["warn", *["pass"] * 9]
    doubt, collisions = (line for line in lines if line.startswith("warn: "))
    assert doubt.endswith(made_up.DOUBT) and collisions.startswith("warn: 307 tests, such as ")
    assert lines[-1].startswith("PASS: 204 pass, 308 warn (307 slow only beside other flows); ")


def test_a_link_that_is_weak_alone_is_not_put_down_to_other_flows():
    results = fabric(4)
    test = reach(results.tests[0], 0.5, "warn")
    for alone, grade in ((48, "crowded"), (42, "warn")):
        test.speed.retest_gb_s = alone
        assert Grades(results).of(test) == grade


def test_a_slow_survey_is_put_down_to_other_flows_only_if_the_verdict_does_so():
    results = fabric(4)
    rounds = {("gpu-0", "gpu-1"): 1, ("gpu-2", "gpu-3"): 1, ("gpu-1", "gpu-2"): 2}
    results.retests = [transfer(*ends, 0, 0.5, round=number) for ends, number in rounds.items()]
    Inquiry(results, Criteria.of({}), False, (), Site()).settle()
    grades = Grades(results)
    assert [grades.of(test) for test in results.retests] == ["crowded", "crowded", "slow"]
    assert grades.of(results.flows[0]) == "crowded"


def test_counters_and_failed_flows_are_told():
    results = fabric(4)
    flow = results.load["bisection"].flows[0]
    flow.fail("the link went down")
    flow.counters = results.tests[0].counters = {"gpu-0": {"eth0": {"carrier_changes": 2}}}
    rise = "eth0 of gpu-0: carrier_changes +2"
    text = terminal.results_text(results)
    assert f"failed: {flow.id}: the link went down" in text and rise in text
    assert csv_lines(results)[0]["counters"] == rise
    outputs = [element.text for element in junit(results).iter("system-out")]
    assert rise in outputs[0] and "1 of 8 flows failed" in outputs[-1]


def test_json_has_a_line_for_each_flow():
    results = fabric(4, leaves=2)
    text = "".join(files.as_json(results))
    assert json.loads(text) == results.to_dict()
    assert sum('"id": "bisection' in line for line in text.splitlines()) == 8


def test_the_plan_lists_the_load_and_the_rails_at_once():
    plan = plans.plan_for(nodes("abcd", nics=4, rails="all"), load="none", rails_at_once=False)
    assert "at once" not in planned.plan_text(plan)
    for case in plan["cases"]:
        case["together"] = [[0, 1], [2, 3]]
    patterns = ["incast", "bisection"]
    plan["load"] = {"case": plan["cases"][-1], "patterns": patterns, "nodes": list("abcd")}
    assert planned.plan_text(plan).splitlines()[-3:] == [
        "Rails run at once: 0, 1; then 2, 3.",
        "Then under load: incast, 8 round(s) of 6 flows at once on 4 nodes.",
        "Then under load: bisection, 4 round(s) of 8 flows at once on 4 nodes.",
    ]
    del plan["load"]
    plan["no_load"] = "the nodes are one machine"
    assert planned.plan_text(plan).endswith("No load pattern: the nodes are one machine.")


def test_a_nic_is_as_good_as_its_best_test_over_the_network():
    results = fabric(4)
    for test in results.tests:
        reach(test, 0.5, "warn")
    local, wrong = (transfer("gpu-0", "gpu-1", 0, 4) for _ in range(2))
    local.route = Route("local", "ucx")
    wrong.fail("wrong path")
    results.tests += [local, wrong]
    results.retests = [transfer("gpu-0", "gpu-1", 0, 0.97, "READ", "retest1")]
    nic = sign_off(results).nics["gpu-0", 0]
    assert [str(nic.best[side]) for side in ("send", "receive")] == ["97%", "50%"]
    assert (str(nic.loaded), nic.state.name) == ("70%", "weak")


def test_under_incast_a_nic_shows_all_that_it_received():
    results = fabric(4)
    flows = [transfer(f"gpu-{n}", "gpu-0", 0, 0.3, round=1) for n in (1, 2, 3)]
    results.load = {"incast": Load([*flows, transfer("gpu-0", "gpu-1", 0, 0.3, round=2)])}
    assert str(sign_off(results).nics["gpu-0", 0].loaded) == "90%"


@pytest.mark.parametrize(
    ("finding", "states"),
    [
        (Finding("node", ["gpu-0"], ""), ["faulty", "faulty"]),
        (Finding("rail", ["gpu-0"], "", rails=[1]), ["ok", "faulty"]),
        (Finding("rail", [], "", rails=[0]), ["shared fault", "ok"]),
        (Finding("link", ["gpu-0", "gpu-1"], "", rails=[1]), ["ok", "shared fault"]),
        (Finding("switch", ["gpu-0"], "", switches=["leaf-0-1"]), ["ok", "bad switch"]),
        (Finding("switch", ["gpu-0"], ""), ["bad switch"] * 2),
        (Finding("intermittent", ["gpu-0"], ""), ["unclear", "unclear"]),
        (Finding("diagnosis", ["gpu-0"], ""), ["ok", "ok"]),
    ],
)
def test_a_nics_state_is_what_the_findings_say(finding, states):
    sheet = sign_off(replace(fabric(4, rails=2), findings=[finding]))
    assert [sheet.nics["gpu-0", rail].state.name for rail in (0, 1)] == states


def test_nothing_is_signed_off_without_evidence():
    results = fabric(4, rails=2)
    results.nodes["idle"] = {}
    results.findings = [Finding("node", ["gone"], "unreachable")]
    for test in results.tests:
        if "gpu-1" in test.nodes and test.rail == 1:
            test.fail("the run ended during this test")
    states = [sign_off(results).of_node(node).name for node in ("gpu-1", "idle", "gone")]
    assert states == ["not measured", "not tested", "faulty"]
    results.speed_is_judged = False
    assert sign_off(results).of_node("gpu-0").name == "not judged"


@pytest.mark.parametrize(
    ("switches", "order"),
    [
        ({}, "be acdf"),
        ({"a": ["s10"], "c": ["s2"], "d": ["s10"]}, "c ad be f"),
        ({"a": ["s1"], "b": ["s1"], "f": ["s1"], "c": ["s2"]}, "afb e c d"),
        ({"b": ["s1"], "c": ["s2"], "a": ["s3"], "e": ["s3"]}, "b ea c df"),
    ],
)
def test_the_nodes_of_a_switch_finding_sit_together_whatever_is_labelled(switches, order):
    results = replace(fabric(4), switches=switches, findings=[Finding("switch", ["b", "e"], "")])
    assert " ".join("".join(g.nodes) for g in seating.groups(results, "abcdef", [0])) == order
