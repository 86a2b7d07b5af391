"""Stored runs. Never regenerate one: every later release must read it as it is."""

import csv
import json
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import jsonschema
import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files, terminal
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import update_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from ansible_collections.nixlops.bench.plugins.plugin_utils.workers.records import Filer, Records
from support.plans import new_run
from support.runs import ROOT, SCHEMA, read_results

import nixlops

STORED = ROOT / "tests/fixtures/a76db35/baseline"
ATTEMPT = "logs/01-ucx-write-dram-dram+a+b/attempt1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED, tmp_path / "run")


def cut_to(stored, value):
    """Without the properties that were added since."""
    if isinstance(stored, dict):
        return {name: cut_to(stored[name], value[name]) for name in stored}
    if isinstance(stored, list):
        return [cut_to(*pair) for pair in zip(stored, value, strict=True)]
    return value


def test_a_stored_elastic_run_on_slurm_gives_the_results_that_were_stored_with_it():
    folder = ROOT / "tests/fixtures/format-1-elastic"
    stored, results = json.loads((folder / "results.json").read_text()), nixlops.analyze(folder)
    assert cut_to(stored, results.to_dict()) == stored
    assert [test.status for test in results.tests] == ["pass"]
    with pytest.raises(nixlops.NixlopsError, match="whose speed is not judged"):
        nixlops.analyze(folder, expected_gb_s=50)


# The first has no rate and no baseline, and a node that is only unreachable is not drained.
RELEASED = {
    "before": ("error", []),
    "baseline": ("pass", []),
    "kubernetes": ("error", []),
    "nixlbench-retests": ("fail", ["c"]),
    "rails": ("pass", []),
    "resumed": ("pass", []),
    "unreachable": ("fail", []),
}


@pytest.mark.parametrize("name", RELEASED)
def test_the_runs_of_a_release_open_whole(name, tmp_path):
    folder = ROOT / "tests/fixtures/a76db35" / name
    stored = json.loads((folder / "results.json").read_text())
    jsonschema.validate(stored, SCHEMA)
    results = nixlops.analyze(folder, output_dir=tmp_path)
    document = read_results(tmp_path)
    assert (results.status, results.bad_nodes) == RELEASED[name]
    for test in stored["tests"]:
        for rank in test["ranks"]:
            rank["env"] |= {"SITE": "********"} if "SITE" in rank["env"] else {}
    for part in ("run_id", "engine", "tests", "retests", "criteria", "nodes", "comparison"):
        assert cut_to(stored[part], document[part]) == stored[part]
    assert [file for file in tmp_path.iterdir() if "north-hall" in file.read_text()] == []


def test_a_released_run_is_a_baseline_and_its_clusters_waiver_shows():
    folder = ROOT / "tests/fixtures/a76db35"
    assert nixlops.compare(folder / "before", folder / "baseline").passed
    results = nixlops.analyze(folder / "kubernetes", judge_speed=False)
    assert results.passed
    assert "Checks that were waived: storage-class on the cluster." in results.coverage


DAMAGE = {
    "rank 1 on b did not start": lambda folder: (folder / "rank1.json").unlink(),
    "log of rank 1 on b is not as": lambda folder: (folder / "rank1.stdout").unlink(),
    "log of rank 0 on a is not as": lambda folder: (folder / "rank0.stdout").open("a").write("\n"),
    "has no exit code": lambda folder: update_json(folder / "rank1.json", {"exit_code": None}),
    "exited 139": lambda folder: update_json(folder / "rank0.json", {"exit_code": 139}),
    "more output than is kept": lambda folder: update_json(folder / "rank0.json", {"truncated": 1}),
    "cannot read": lambda folder: (folder / "rank0.json").write_text("{"),
    "did not run": shutil.rmtree,
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_missing_evidence_is_never_a_pass(run, reason):
    DAMAGE[reason](run / ATTEMPT)
    results = nixlops.analyze(run)
    assert results.status == "fail"
    assert reason in " ".join(results.tests[0].reasons)


def test_a_run_without_an_executed_test_is_an_error(run):
    shutil.rmtree(run / "logs")
    assert nixlops.analyze(run).status == "error"


def test_a_newer_format_is_refused(run):
    update_json(run / "run.json", {"format": 2})
    with pytest.raises(nixlops.NixlopsError, match="has format 2"):
        nixlops.analyze(run)


@pytest.mark.parametrize(
    ("run_id", "message"),
    [("run", "already holds a run"), ("mine", "other files"), ("../up", "use letters")],
)
def test_a_new_run_overwrites_nothing(run, run_id, message):
    (run.parent / "mine/notes").mkdir(parents=True)
    with pytest.raises(nixlops.NixlopsError, match=message):
        new_run(run.parent, run_id, ["a"])


def test_records_can_be_filed_twice_and_cannot_choose_a_path(run, tmp_path):
    folder, play = RunFolder(run), SimpleNamespace(private_dir=tmp_path)
    filer = Filer(SimpleNamespace(run=folder, plan=folder.plan, node="a", play=play))
    text = (run / ATTEMPT / "rank0.stdout").read_text()
    record = {"type": "output", "test": ATTEMPT.split("/")[1], "attempt": 1, "rank": 0}
    record |= {"stream": "stdout", "offset": 10, "text": text[10:20]}
    filer.file(record)
    assert (run / ATTEMPT / "rank0.stdout").read_text() == text
    with pytest.raises(nixlops.NixlopsError, match="not its test"):
        filer.file(record | {"test": "../.."})


def test_a_rank_record_that_cannot_be_stored_is_a_fault_of_its_worker(run, tmp_path):
    folder, play = RunFolder(run), SimpleNamespace(private_dir=tmp_path)
    filer = Filer(SimpleNamespace(run=folder, plan=folder.plan, node="a", play=play))
    before = (run / ATTEMPT / "rank0.json").read_text()
    record = {"type": "rank", "test": ATTEMPT.split("/")[1], "attempt": 1, "rank": 0}
    filer.file(record | {"fields": {"seconds": float("nan")}})
    with pytest.raises(nixlops.NixlopsError, match="of the worker is unreadable"):
        filer.flush()
    assert (run / ATTEMPT / "rank0.json").read_text() == before


@pytest.mark.parametrize(("is_live", "stored_meanwhile"), [(True, [1, 2]), (False, [None, None])])
def test_a_log_is_filed_at_once_only_if_it_is_live_and_always_up_to_a_bad_record(
    run, tmp_path, is_live, stored_meanwhile
):
    folder, play = RunFolder(run), SimpleNamespace(private_dir=tmp_path)
    records = Records(SimpleNamespace(run=folder, plan=folder.plan, node="a", play=play))
    first, seen = records.count, []
    record = {"type": "rank", "test": ATTEMPT.split("/")[1], "attempt": 1, "rank": 0}

    def stored():
        return json.loads((run / ATTEMPT / "rank0.json").read_text()).get("step")

    def log():
        for step in (1, 2):
            yield json.dumps(record | {"seq": first + step - 1, "fields": {"step": step}})
            seen.append(stored())
        yield json.dumps({"type": "rank", "seq": first + 2})

    with pytest.raises(nixlops.NixlopsError, match="of the worker is unreadable"):
        records.take_log(log(), is_live=is_live)
    assert seen == stored_meanwhile
    assert (stored(), folder.state("a")["next_record"]) == (2, first + 2)


def test_a_faulty_node_fails_the_run_in_every_report_and_text_stays_text(run):
    RunFolder(run).add_problem("a", "<b>&\x1b[2J\x00")
    results = nixlops.analyze(run)
    results.tests[0].initiator = '=cmd|"x",y'
    results.tests[1].status, results.tests[1].reasons = "skipped", ["no GPU"]
    assert results.status == "fail"
    suite = ElementTree.fromstring("".join(files.as_junit(results)).encode()).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert suite.find("testcase/failure").get("message").startswith("<b>&")
    assert (
        next(csv.DictReader("".join(files.as_csv(results)).splitlines()))["initiator"]
        == '\'=cmd|"x",y'
    )
    assert "\x1b" not in terminal.results_text(results)
