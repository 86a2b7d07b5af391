"""The way through a run, with a fake launcher."""

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.registry import TRAITS
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.checks import Check
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.stage import Stage
from ansible_collections.nixlops.bench.plugins.plugin_utils.phases import toolkit
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files
from ansible_collections.nixlops.bench.plugins.plugin_utils.results import log_files
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import events
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.toolkit_notes import notes_file
from ansible_collections.nixlops.bench.plugins.plugin_utils.task.task import Task
from support.fake_launcher import Fake
from support.in_process import FakePlay
from support.stored_runs import slow_sender

import nixlops


def test_a_healthy_run_passes_and_leaves_nothing(fake):
    fake.passes()
    assert list(fake.statuses.values()) == ["pass"] * 12
    assert (fake.fleet.spools, RunFolder(fake.latest).stage) == ({}, Stage.FINISHED)


def test_each_log_is_parsed_once_and_the_reports_are_written_once(fake, monkeypatch):
    parsed, written, parse, write = [], [], log_files.parse_files, files.write_all
    monkeypatch.setattr(log_files, "parse_files", lambda p, r: parsed.extend(p) or parse(p, r))
    monkeypatch.setattr(files, "write_all", lambda *given: written.append(1) or write(*given))
    fake.fleet.outcome = slow_sender("c")
    fake.fails()
    assert "retest" in fake.steps and fake.results["bad_nodes"] == ["c"]
    assert sorted(parsed) == sorted(fake.latest.resolve().glob("logs/*/*/*.stdout"))
    assert written == [1]
    assert nixlops.analyze(fake.latest).to_dict() == fake.results


def test_a_log_that_has_grown_is_parsed_again(tmp_path):
    log = tmp_path / "rank0.stdout"
    with log_files.parsed_logs(tmp_path) as parsed:
        for line in ("first", "second"):
            with log.open("a") as file:
                print(line, file=file)
            assert log_files.parse_once([log], lambda _: None, parsed).last_line == line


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
        ("hand_over", Stage.HANDING_OVER, "error"),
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
