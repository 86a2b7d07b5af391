"""The way through a run, with a fake launcher."""

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import analyze_run
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.registry import TRAITS
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.checks import Check
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.stage import Stage
from ansible_collections.nixlops.bench.plugins.plugin_utils.phases import toolkit
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files
from ansible_collections.nixlops.bench.plugins.plugin_utils.results import attempts
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import events
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.toolkit_notes import notes_file
from ansible_collections.nixlops.bench.plugins.plugin_utils.task.task import Task
from support.fake_launcher import Fake
from support.in_process import FakePlay
from support.stored_runs import nodes, slow_sender, store

import nixlops


def test_a_healthy_run_passes_and_leaves_nothing(fake):
    fake.passes()
    assert list(fake.statuses.values()) == ["pass"] * 12
    assert (fake.fleet.spools, RunFolder(fake.latest).stage) == ({}, Stage.FINISHED)


def test_each_log_is_parsed_once_and_the_reports_are_written_once(fake, monkeypatch):
    parsed, written, parse, write = [], [], attempts.parse_stored, files.write_all
    monkeypatch.setattr(attempts, "parse_stored", lambda own: parsed.extend(own) or parse(own))
    monkeypatch.setattr(files, "write_all", lambda *given: written.append(1) or write(*given))
    fake.fleet.outcome = slow_sender("c")
    fake.fails()
    assert "retest" in fake.steps and fake.results["bad_nodes"] == ["c"]
    assert sorted(parsed) == sorted(map(str, fake.latest.resolve().glob("logs/*/*/*.stdout")))
    assert written == [1]
    assert nixlops.analyze(fake.latest).to_dict() == fake.results


@pytest.mark.parametrize("was_working", [True, False])
def test_logs_are_read_again_once_their_node_has_sent_more(tmp_path, was_working):
    run = RunFolder(store(tmp_path / "run", nodes("ab")))
    run.update_state("a", {"working": was_working, "next_record": 7})
    log = next(run.path.glob("logs/01*+a+b/*/rank0.stdout"))
    whole = log.read_text()
    log.write_text(whole[:100])
    before = analyze_run(run, memory=tmp_path)
    log.write_text(whole)
    assert not before.passed and analyze_run(run, memory=tmp_path) == before
    run.update_state("a", {"working": False, "next_record": 9})
    assert analyze_run(run, memory=tmp_path).passed


def test_the_terminal_and_the_log_show_each_event_once(fake):
    fake.passes()
    follower = events.Follower(fake.latest)
    _outline, *news = follower.news()
    assert [(event.round, event.rounds) for event in news] == [(n, 8) for n in range(1, 9)]
    shown = [line for line in fake.output.splitlines() if " done (" in line]
    assert shown == list(map(str, news)) == (fake.latest / "progress.log").read_text().splitlines()
    assert list(follower.news()) == []


def test_an_event_is_read_only_when_it_is_whole(tmp_path):
    events.Announcer(tmp_path).add(nixlops.Progress(1, 2, "case", 9))
    file, follower = tmp_path / "events.jsonl", events.Follower(tmp_path)
    line = file.read_text()
    file.write_text(line[:20])
    assert list(follower.news()) == []
    file.write_text(line)
    assert list(follower.news()) == [nixlops.Progress(1, 2, "case", 9)]


@pytest.mark.parametrize("when", ["inspect", "start", "submit", "follow"])
def test_a_failure_takes_its_node_out_and_fails_the_run(fake, when):
    fake.fleet.errors["b", when] = "unreachable: no route"
    fake.fails()
    assert fake.statuses["a", "c"] == fake.statuses["d", "a"] == "pass"
    assert "unreachable: no route" in fake.told
    assert fake.results["bad_nodes"] == []


def test_what_cannot_be_removed_is_left_for_the_next_clean_up(fake):
    fake.fleet.errors["b", "close"] = "busy"
    fake.passes()
    assert "Cannot clean up on b: busy" in fake.output
    assert "still has files or processes on b" in fake.fails("cleanup")
    fake.fleet.errors.clear()
    fake.passes("cleanup")
    assert fake.fleet.spools == {}


@pytest.mark.parametrize(
    ("step", "stage", "status"),
    [
        ("launch", Stage.OPEN, "error"),
        ("start_worker", Stage.HANDING_OVER, "error"),
        ("follow", Stage.HANDING_OVER, "error"),
        ("plan_retests", Stage.TESTING, "pass"),
        ("remove_worker", Stage.FINISHED, "pass"),
    ],
)
def test_collect_finishes_a_run_only_if_all_workers_had_their_tests(fake, step, stage, status):
    fake.fails(stop_before=step)
    assert RunFolder(fake.latest).stage == stage
    fake.play("collect")
    assert (fake.results["status"], fake.results["bad_nodes"]) == (status, [])
    fake.passes("cleanup")
    assert fake.fleet.spools == {}


def test_an_error_in_collect_does_not_halt_a_run_that_may_be_going_on(fake, monkeypatch):
    def refuse(_):
        raise nixlops.NixlopsError("there is no kubeconfig")

    fake.fails(stop_before="plan_retests")
    with monkeypatch.context() as patch:
        patch.setattr(Fake, "keep_evidence", refuse)
        assert fake.fails("collect") == "there is no kubeconfig"
    fake.passes("collect")


def test_etcd_moves_on_if_the_toolkit_phase_takes_its_node_out(fake, tmp_path):
    fake.passes("preflight")
    common = {
        **fake.variables,
        "ansible_play_hosts_all": list(fake.hosts),
        "_nixlops_run": {"path": fake.latest},
    }
    task = Task(FakePlay(fake.hosts, "a", {}, common, tmp_path), TRAITS)
    failure = Check("toolkit-error", "fail", "apt has failed", node="a")
    write_json(notes_file(tmp_path, "a"), {"checks": [failure]})
    toolkit.report(task)
    assert task.result["etcd_host"] == "b"


def test_check_mode_starts_and_writes_nothing(fake):
    fake.passes(check_mode=True)
    assert "Plan: 12 test(s)" in fake.output
    assert (fake.fleet.spools, list(fake.folder.iterdir())) == ({}, [])


def test_a_mistake_in_the_suite_does_not_stop_a_clean_up(fake):
    fake.passes("deploy")
    fake.passes("cleanup", suite="fast", start_timeout="soon")
    assert fake.fleet.spools == {}


@pytest.mark.parametrize(
    ("flags", "stage"),
    [
        ({"containers": True}, Stage.HOLDING),
        ({"containers": True, "launched": True, "handing_over": True}, Stage.HANDING_OVER),
        ({"launched": True, "handing_over": False, "error": "halted"}, Stage.TESTING),
        ({"launched": True, "handing_over": False, "retested": True}, Stage.FINISHED),
    ],
)
def test_the_stage_of_a_stored_run(flags, stage):
    assert Stage.of(flags) == stage
