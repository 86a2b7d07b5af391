"""The probe's drill, with real NIXL agents."""

import json
from xml.etree import ElementTree

import pytest
from support import browser

import nixlops

# Python runs this first in each process. It breaks rank 2, in a way that each plan's size chooses.
FAULTS = """\
import json, os, signal, sys
if sys.argv[1:2] == ["member"] and json.loads(sys.argv[2])["rank"] == 2:
    import random
    ranks = json.loads(sys.argv[2])["ranks"]
    if ranks == 3:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if ranks == 4:
        seeds, sow = [], random.Random.seed
        def crash_in_the_second_phase(self, seed=None):
            seeds.extend(filter(None, [seed]))
            if len(seeds) == 4:  # the first has one pattern to send, and two to check
                os.abort()
            sow(self, seed)
        random.Random.seed = crash_in_the_second_phase
    if ranks == 5:
        random.Random.randbytes = lambda self, length: bytes(length)
"""


def states(test):
    return {entry["rank"]: entry["states"] for entry in test["elastic"]["timeline"]}


def test_both_shipped_plans_pass_and_a_missing_nixl_ep_is_shown_as_skipped(bench):
    bench.passes("elastic")
    steady, changing, *of_ep = bench.results["tests"]

    assert (steady["status"], changing["status"]) == ("pass", "pass")
    assert states(steady) == {rank: ["joined", "ran"] for rank in range(4)}
    assert states(changing) == {
        0: ["joined", "ran", "ran", "ran", "ran", "ran"],
        1: ["joined", "ran", "ran", "killed", None, None],
        2: [None, "joined", "ran", "ran", "ran", "left"],
        3: [None, None, "joined", "ran", "ran", "ran"],
    }
    drill = changing["elastic"]
    assert (drill["label"], drill["sigterm_exits"]) == ("the probe's drill", 1)
    assert all(phase["gb_s"] > 0 for phase in drill["phases"])
    assert [n for n, phase in enumerate(drill["phases"]) if phase["detect_seconds"]] == [3]
    log = (bench.latest / changing["ranks"][0]["logs"][0]).read_text()
    losses = [json.loads(line) for line in log.splitlines() if '"elastic": "lost"' in line]
    assert [(loss["rank"], loss["peer"]) for loss in losses] == [(0, 1), (2, 1), (3, 1)]
    assert all(loss["cause"].startswith("NIXL_ERR") for loss in losses)

    assert [test["status"] for test in of_ep] == ["skipped"] * 4
    junit = ElementTree.parse(bench.latest / "junit.xml").find("testsuite")
    assert [junit.get(name) for name in ("tests", "failures", "skipped")] == ["6", "0", "4"]
    assert "not an expert-parallel result" in junit.find("testcase/system-out").text
    if not browser.find_chromium():
        pytest.skip("no Chromium to open the report in")
    report = (bench.latest / "report.html").resolve()
    with browser.chromium() as chromium, browser.opened(chromium, report) as page:
        assert page.locator("#elastic tr:has(td.warn)").inner_text().split()[:6] == (
            ["rank", "1", "joined", "ran", "ran", "killed"]
        )
        assert "has no nixl_ep" in page.locator("#verdict").inner_text()


def test_a_crash_a_kill_that_does_not_happen_and_bad_data_each_fail(bench):
    plans = {
        "spared": [[0, 2], [0, -2]],
        "crash": [[0, 1, 2], [0, 1, 2, 3], [0, 1, 2, 3]],
        "bad data": [[2, 4]],
        "returns": [[0, 1], [0, -1], [0, 1]],
        "alone": [[0]],
    }
    for name, phases in plans.items():
        (bench.folder / f"{name}.json").write_text(json.dumps(phases))
    (bench.folder / "sitecustomize.py").write_text(FAULTS)
    run = nixlops.run(
        variables=bench.variables,
        playbook="elastic",
        output_dir=bench.folder / "results",
        env={"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo", "PYTHONPATH": str(bench.folder)},
        elastic_plans=[bench.folder / f"{name}.json" for name in plans],
        elastic_processes=5,
        elastic_tests="drill",
    )
    spared, crash, bad_data, returns, alone = bench.results["tests"]

    assert run.status == "fail"
    assert crash["reasons"] == ["rank 2 died in phase 1 (SIGABRT), which the plan does not mark"]
    assert states(crash)[2] == ["joined", "died", "missing"]
    assert states(crash)[0] == ["joined", "ran", "ran"]
    assert spared["reasons"] == [
        "rank 2 was to be killed in phase 1, and was not",
        "0 process(es) ended by SIGTERM, and the plan kills 1",
    ]
    assert "in phase 0: the data from rank" in bad_data["reasons"][0]
    assert (returns["status"], states(returns)[1]) == ("pass", ["joined", "killed", "joined"])
    junit = ElementTree.parse(bench.latest / "junit.xml")
    assert crash["reasons"][0] in [failure.get("message") for failure in junit.iter("failure")]
    assert alone["status"] == "skipped"
    assert run.bad_nodes == []


def test_a_resumed_run_repeats_only_the_drill_that_failed(bench):
    plans = {"sound": [[0, 1]], "spared": [[0, 2], [0, -2]]}
    for name, phases in plans.items():
        (bench.folder / f"{name}.json").write_text(json.dumps(phases))
    bench.variables["nixlops_elastic_plans"] = [bench.folder / f"{name}.json" for name in plans]
    bench.variables["nixlops_elastic_tests"] = "drill"
    env = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo", "PYTHONPATH": str(bench.folder)}
    (bench.folder / "sitecustomize.py").write_text(FAULTS)
    bench.fails("elastic", env=env)
    sound, spared = bench.results["tests"]
    assert (sound["status"], spared["status"]) == ("pass", "failed")

    (bench.folder / "sitecustomize.py").unlink()
    bench.passes("elastic", env=env, resume="latest")
    kept, repeated = bench.results["tests"]
    assert (kept["elastic"], repeated["status"]) == (sound["elastic"], "pass")


def test_a_bad_plan_is_refused_before_a_run_is_opened(bench):
    (bench.folder / "plan.json").write_text("[[0, 1], [-0, 1]]")
    bench.fails("elastic", elastic_plans="plan.json")
    assert "the elastic plan plan.json: it kills rank 0" in bench.output
    assert not (bench.folder / "results").exists()
