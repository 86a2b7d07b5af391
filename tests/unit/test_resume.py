"""What a resumed run takes over, and what it must measure again."""

import json
import shutil

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import resume
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import runs
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support import plans
from support.plans import new_run
from support.stored_runs import node, nodes, slow_sender, store

import nixlops
from nixlops import NixlopsError

NAMES = "abcd"
WRITES = {"suite": [{"op_type": "WRITE", "start_block_size": "64MiB"}]}
CORRUPT = {"said": ("", "Consistency check failed\n")}


def ends(test):
    return test.initiator + test.target


def resumed(earlier, inspections=None, outcome=lambda test: {}):
    """The pairs that are measured again, and the results."""
    folder = earlier.with_name(f"{earlier.name}+")
    store(folder, inspections or nodes(NAMES), outcome, RunFolder(earlier), **WRITES)
    repeated = {ends(test) for tests in schedule.rounds(RunFolder(folder).plan) for test in tests}
    return repeated, nixlops.analyze(folder)


@pytest.fixture
def healthy(tmp_path):
    return store(tmp_path / "first", nodes(NAMES), **WRITES)


def test_only_missing_failed_and_damaged_tests_are_repeated(tmp_path):
    first = store(
        tmp_path / "first", nodes(NAMES), lambda t: CORRUPT if ends(t) == "ab" else {}, **WRITES
    )
    shutil.rmtree(*first.glob("logs/01*+c+d"))
    next(first.glob("logs/01*+d+a/*/rank1.stdout")).write_text("")
    before = {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}
    repeated, results = resumed(first)
    assert (repeated, results.status, len(results.tests)) == ({"ab", "cd", "da"}, "pass", 12)
    assert {path: path.read_bytes() for path in before} == before
    notes = {ends(test): test.notes for test in results.tests}
    assert (notes["ab"], notes["cd"]) == (["repeated, since it failed in run first"], [])
    assert notes["ba"] == ["taken over from run first"]
    assert "Resumes run first, from which 9 test(s) are taken over." in results.coverage
    shutil.rmtree(first)
    repeated, again = resumed(tmp_path / "first+")
    assert (repeated, again.status) == (set(), "pass")
    assert sum("repeated, since it failed in run first" in t.notes for t in again.tests) == 2


def test_a_node_that_is_still_slow_fails_again(tmp_path):
    first = store(tmp_path / "first", nodes(NAMES), slow_sender("b"), **WRITES)
    repeated, results = resumed(first, outcome=slow_sender("b"))
    assert (repeated, results.status, results.bad_nodes) == ({"ba", "bc", "bd"}, "fail", ["b"])


def test_a_test_that_only_its_retest_cleared_is_repeated(tmp_path):
    def slow_once(test):
        return {"gb_s": 20} if ends(test) == "ab" and not test.is_retest else {}

    first = store(tmp_path / "first", nodes(NAMES), slow_once, **WRITES)
    assert nixlops.analyze(first).passed
    assert resumed(first)[0] == {"ab"}


@pytest.mark.parametrize(
    ("changed", "what"),
    [
        (node("b", kernel="6.9.0"), "kernel"),
        (node("b", firmware="28.44"), "NIC firmware"),
        (node("b", expected_gb_s=45), "expected rate or path"),
        (node("b") | {"environment": {"env": {"A": "1"}, "install_dir": None}}, "environment"),
        (node("b") | {"facts": node("b")["facts"] | {"machine": "restarted"}}, "boot"),
    ],
)
def test_nothing_is_taken_over_of_a_node_that_has_changed(healthy, changed, what):
    repeated, results = resumed(healthy, nodes(NAMES) | {"b": changed})
    assert repeated == {"ab", "ba", "bc", "cb", "bd", "db"}
    assert f"No test of b is taken over: another {what}." in results.coverage


def test_a_node_that_was_left_out_is_tested_against_all(healthy):
    repeated, _ = resumed(healthy, nodes("eabcd"))
    assert repeated == {pair for name in NAMES for pair in (f"e{name}", f"{name}e")}


@pytest.mark.parametrize("written", ["first", "latest", "True", "{}/first"])
def test_the_run_is_found_by_id_folder_or_latest(healthy, written):
    assert resume.find(healthy.parent, written.format(healthy.parent)).path == healthy
    assert resume.find(healthy.parent, "false") is None
    with pytest.raises(NixlopsError, match="there is no run at"):
        resume.find(healthy.parent, "second")


def test_latest_is_not_a_preflight_that_came_after_the_run(healthy):
    preflight = new_run(healthy.parent, "second")
    preflight.update_info(controller=runs.this_controller(measures=False))
    assert resume.find(healthy.parent, "latest").path == healthy


def test_no_node_may_be_left_out(healthy):
    resume.check_nodes(RunFolder(healthy), "abcde")
    with pytest.raises(NixlopsError, match="cannot resume run first without c; give all"):
        resume.check_nodes(RunFolder(healthy), "abd")


@pytest.mark.parametrize(("value", "count"), [("hunter2", 0), ("hunter3", 6)])
def test_a_hidden_variable_still_shows_a_change(tmp_path, value, count):
    def with_password(value):
        env = plans.settings(env={"DB_PASS": value}).tests.env
        return nodes(NAMES) | {"b": node("b") | {"environment": {"env": env, "install_dir": None}}}

    first = store(tmp_path / "first", with_password("hunter2"), **WRITES)
    assert len(resumed(first, with_password(value))[0]) == count


def test_a_resumption_that_never_started_leads_back(healthy):
    new_run(healthy.parent, "second").update_info(resumes=str(healthy))
    assert resume.find(healthy.parent, "latest").path == healthy


def test_a_run_that_may_be_going_on_is_refused_but_a_dead_node_does_not_count(healthy):
    run = RunFolder(healthy)
    run.update_state("c", {"workspace": "/tmp/nixlops-x", "working": True})
    assert (
        nixlops.analyze(healthy).findings[0].next_step
        == "run collect.yml with nixlops_run_id=first"
    )
    assert nixlops.analyze(healthy).status == "error"
    with pytest.raises(NixlopsError, match=r"may still be going on c; first run collect\.yml"):
        resume.find(healthy.parent, "first")
    run.add_problem("c", "unreachable")
    assert resume.find(healthy.parent, "first").path == healthy


@pytest.mark.parametrize("given", [{"suite": "ci"}, {"pairs": "ring"}, {"slow_percent": 50}])
def test_other_settings_are_refused(healthy, given):
    info = json.loads((healthy / "run.json").read_text())
    write_json(healthy / "run.json", info | {"settings": plans.settings().run_wide})
    resume.check_request(RunFolder(healthy), plans.settings(test_timeout=9).run_wide, None)
    with pytest.raises(NixlopsError, match=f"cannot resume run first: nixlops_{next(iter(given))}"):
        resume.check_request(RunFolder(healthy), plans.settings(**given).run_wide, None)
