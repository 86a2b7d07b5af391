"""What a run tells while it goes on."""

import copy
import json

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.forecast import Forecast, Stretch
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import (
    Confirmed,
    Outline,
    Progress,
    Retesting,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.phases import announcing
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files, terminal, wording
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import events
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict import settled
from support import simulation

import nixlops
from nixlops.display.position import Position
from nixlops.display.story import Story

SHORT_THEN_LONG = Outline([Stretch("short", 10, 10), Stretch("long", 10, 1000)], True, 7)


def news(bench, kind):
    return [event for event in events.Follower(bench.latest).news() if isinstance(event, kind)]


def slow_to_send(fake, node):
    def outcome(test):
        return {"gb_s": 25 if test.is_retest else 20} if test.initiator == node else {}

    fake.fleet.outcome = outcome
    fake.variables["nixlops_load"] = []
    fake.variables["nixlops_suite"] = [{"op_type": "WRITE", "start_block_size": "32MiB"}]


def test_rounds_come_in_order_though_the_first_node_sits_some_out(fake):
    suite = [{"op_type": way, "start_block_size": "32MiB"} for way in ("READ", "WRITE")]
    fake.passes(pairs=[["b", "c"], ["c", "d"], ["a", "c"]], suite=suite, load="duplex")
    rounds = news(fake, Progress)
    assert [event.round for event in rounds] == list(range(1, rounds[0].rounds + 1))
    assert [event.case[:2] for event in rounds] == [*["01"] * 3, *["02"] * 3, "du", "du"]
    assert "left" not in str(rounds[-1])


@pytest.mark.parametrize(
    ("done", "seconds", "least", "most"),
    [
        (10, 10, 1000, 1000),
        (10, 30, 1100, 1400),  # the short case was three times as slow, which says little
        (15, 1020, 900, 1000),  # all is twice as slow
        (20, 500, 0, 0),
    ],
)
def test_the_time_left_follows_the_forecast_at_the_pace_so_far(done, seconds, least, most):
    assert least <= SHORT_THEN_LONG.seconds_left(done, seconds) <= most


def test_without_a_forecast_all_rounds_take_as_long():
    assert Outline([Stretch("a", 2, 2), Stretch("b", 6, 6)]).seconds_left(2, 20) == 60


def test_a_run_takes_its_outline_from_its_forecast(fake, monkeypatch):
    stretches = [Stretch("case", 6, 6), Stretch("duplex", 2, 600, is_load=True)]
    forecast = Forecast(4, 12, 6, 620, 0, 0, stretches, closing_seconds=4)
    monkeypatch.setattr(announcing, "_equal_rounds", None)
    monkeypatch.setattr(RunFolder, "forecast", forecast)
    fake.passes()
    assert news(fake, Outline) == [Outline(stretches, True, 4)]
    assert news(fake, Progress)[5].seconds_left == 600


def test_the_time_left_runs_down_and_waits_for_a_round_that_is_late():
    now = [0]
    position = Position(lambda: now[0])
    position.event(SHORT_THEN_LONG)
    position.event(Progress(10, 20, "short", 1000))
    seen = [position.seconds_left for now[0] in (0, 50, 5000)]
    assert seen == [1007, 957, 907]
    position.event(Retesting(1, 4, 0, 4, 400))
    assert (position.phase, position.seconds_left) == ("Retests", 407)


def test_waves_are_announced_and_then_what_they_have_settled(fake):
    slow_to_send(fake, "c")
    fake.fails()
    told = [e for e in events.Follower(fake.latest).news() if isinstance(e, Retesting | Confirmed)]
    *waves, finding = told
    assert [wave.tests for wave in waves] == list(map(len, RunFolder(fake.latest).waves))
    assert waves[0].seconds_left > 0
    assert finding.text == f"c: {fake.results['findings'][0]['message']}"
    assert all(str(event) in fake.output for event in told)


def test_a_suspicion_that_the_retests_clear_is_never_told(fake):
    def slow_once(test):
        return {"gb_s": 20} if test.label == "1" else {}

    fake.fleet.outcome = slow_once
    fake.passes()
    assert news(fake, Retesting)
    assert news(fake, Confirmed) == []


def test_a_node_that_is_lost_is_told_of_once(fake):
    fake.fleet.errors["b", "follow"] = "unreachable: \x1b[2J"
    fake.fails()
    assert list(map(str, news(fake, Confirmed))) == ["nixlops: found: b: unreachable:  [2J"]


def test_what_is_told_between_waves_is_in_the_verdict(monkeypatch):
    inquire, told, early = simulation.inquire, [], 0

    def watched(results, brief):
        so_far = copy.deepcopy(results)
        inquiry, earlier = inquire(results, brief)
        if so_far.retests and (wave := inquiry.next_wave(set(cluster.nodes))):
            simulation.judge(so_far, brief)
            told.extend(settled.findings(so_far, wave))
        return inquiry, earlier

    monkeypatch.setattr(simulation, "inquire", watched)
    for seed in range(12):
        faults = [simulation.Fault(0.3, "n1", "send"), simulation.Fault(0.8, link=("n4", "n6"))]
        cluster = simulation.Cluster(8, faults, seed=seed)
        told.clear()
        final = [(finding.kind, finding.nodes) for finding in cluster.run().findings]
        assert all((finding.kind, finding.nodes) in final for finding in told)
        early += len(told)
    assert early


def test_a_first_figure_and_its_retest_are_each_labelled(fake):
    slow_to_send(fake, "c")
    fake.fails()
    results = nixlops.analyze(fake.latest)
    header, *rows = terminal.results_text(results).splitlines()
    row = next(row for row in rows if "25 GB/s (50%)" in row)
    assert row.index("20.0000") == header.index("first GB/s")
    assert row.index("25 GB/s (50%)") == header.index("retested")
    both = "40% of the expected rate (50 GB/s) in the first test, and 25 GB/s (50%) when retested"
    assert both in results.findings[0].message
    assert both in "".join(files.as_junit(results))
    test = next(test for test in results.tests if wording.retest(test))
    assert wording.figure(test) == "first 20 GB/s (40%), retested 25 GB/s (50%)"
    assert wording.figure(test) in (fake.latest / "report.html").read_text()
    narrow = terminal.results_text(results, 80).split("\n\n")[0].splitlines()
    assert narrow[0].startswith("All: backend UCX, op WRITE")
    assert max(map(len, narrow)) <= 80


@pytest.mark.parametrize(("nodes", "rounds"), [(4, 7), (4, 5000), (64, 19), (64, 40_000)])
def test_without_a_terminal_the_lines_are_few_whatever_the_run(tmp_path, nodes, rounds):
    names, lines = [f"gpu{n}" for n in range(nodes)], []
    run = RunFolder.create(tmp_path, "run", nodes=names)
    checks = [
        {"id": f"check{n}", "level": "warn", "message": f"odd on {node}", "node": node}
        for node in names
        for n in range(9)
    ]
    run.checks_file.write_text(json.dumps(checks))
    story = Story(lines.append, pytest.fail)
    story.role("nixlops_preflight")
    story.opened(run, only_looks=False)
    story.said("\n".join(f"Sentence {n} of the plan.\ncase{n}  64 MiB" for n in range(100)))
    for node in names:
        story.output(f"[WARNING]: Host '{node}' uses the discovered Python\nok: [{node}]")
    story.role("nixlops_etcd")
    story.event(Outline([Stretch("case", rounds, rounds)]))
    for number in range(1, rounds + 1):
        story.event(Progress(number, rounds, "case", 1))
    for wave in range(1, 21):
        story.event(Retesting(wave, 2, 0, 2, 1))
        story.event(Retesting(wave, 2, 1, 2, 1))
    story.role("nixlops_cleanup")
    paths = 2
    assert len(lines) + paths <= 40
    assert "[WARNING]: Host 'gpu0' uses the discovered Python" in lines
    assert any(line.startswith("warn: check") for line in lines)
    shown = [int(line.split()[2]) for line in lines if " done (" in line]
    assert (shown[0], shown[-1], shown) == (1, rounds, sorted(shown))
