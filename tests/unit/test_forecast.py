"""What a run is forecast to take, and what an earlier run may change about that."""

import itertools
import json
import os
import shutil
from dataclasses import replace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule, share
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import overheads
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import analyze_run
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers import registry
from ansible_collections.nixlops.bench.plugins.plugin_utils.model import text
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.forecast import Forecast, Timings
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.traits import Traits
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import outlook, pace
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.planned import forecast_text
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from benchmarks import many_on_docker
from support import layouts, plans, standin_slurm, stored_runs
from support.fake_launcher import Fake
from support.hand_overs import SMALL_MODEL
from support.in_process import InProcess
from support.runs import ROOT
from support.simulated_nodes import SimulatedNodes

QUICK_BYTES = 34 * (64 << 20)
DRAM = {"initiator_seg_type": "DRAM", "target_seg_type": "DRAM"}
KV = {"suite": "kv", "kv_model": SMALL_MODEL, "kv_tokens": 512}


@pytest.fixture
def cluster(tmp_path_factory):
    def of(design, count):
        facts = layouts.survey(getattr(layouts, design)(), tmp_path_factory)
        nodes = {f"n{n}": plans.node(f"n{n}", plans.CURRENT) for n in range(count)}
        for inspection in nodes.values():
            inspection["facts"] |= facts | {"memory_bytes": 2 << 40}
            inspection["fabric"] = plans.fabric()
        return nodes

    return of


def request(nodes, forks=32, **given):
    run = {"nodes": list(nodes), "inventory": list(nodes)}
    settings = plans.settings(**given)
    return outlook.Request(settings, run, forks, settings.tests.pairs, None, Timings())


def forecast_for(nodes, forks=32, **given):
    return outlook.of_plan(request(nodes, forks, **given), plans.plan_for(nodes, **given), nodes)


def a_round(forecast, index=0):
    return forecast.stretches[index].seconds / forecast.stretches[index].rounds


def test_64_nodes_with_8_rails(cluster):
    forecast = forecast_for(cluster("infiniband", 64))
    assert (forecast.nodes, forecast.tests, forecast.rounds) == (64, 2 * 8 * 64 * 63, 2 * 126)
    assert [(own.rounds, own.is_load, own.line_gb_s) for own in forecast.stretches] == [
        (126, False, 50),
        (126, False, 50),
        (4, True, 50),
    ]
    under_load = 4 * 64 * 8 * 0.75 * 50e9
    assert forecast.traffic_bytes == pytest.approx(64512 * QUICK_BYTES + under_load, rel=0.01)
    assert forecast.basis == ["the ports' rates (50 GB/s)", "usual overheads"]
    rounds = sum(own.seconds for own in forecast.stretches)
    assert rounds + forecast.closing_seconds < forecast.seconds and forecast.sample is None
    assert Forecast.from_dict(json.loads(json.dumps(forecast.to_dict()))) == forecast


@pytest.mark.parametrize("design", ["roce_16", "bonded", "efa", "gb200", "nvl72", "l40s"])
def test_the_stretches_are_the_rounds_of_the_workers(cluster, design):
    nodes, given = cluster(design, 5), {"load": ["incast", "bisection"]}
    part = share.parts(plans.plan_for(nodes, **given), ["n0"])["n0"]
    stretches = forecast_for(nodes, **given).stretches
    names = [own.name for own in stretches for _ in range(own.rounds)]
    assert len(names) == part["share"]["rounds"]
    assert all(names[turn.round - 1] == (turn.pattern or turn.case) for turn in share.turns(part))
    assert all(own.line_gb_s for own in stretches)


def test_over_an_hour_it_says_what_a_sample_takes(cluster):
    nodes = cluster("infiniband", 64)
    forecast = forecast_for(nodes, rails_at_once=False)
    assert forecast.rounds == 8 * 2 * 126 and forecast.seconds > 3600
    assert forecast.sample == forecast_for(nodes, rails_at_once=False, pairs="sample")
    assert "With nixlops_pairs=sample: about " in forecast_text(forecast).splitlines()[2]


@pytest.mark.parametrize(
    ("count", "pairs"), [(8, "sample:6"), (8, "ring"), (8, [["n0", "n1"]]), (4, "all")]
)
def test_no_sample_is_offered_where_it_would_be_none_or_no_less(count, pairs):
    nodes = stored_runs.nodes([f"n{n}" for n in range(count)], expected_gb_s=0.05)
    forecast = forecast_for(nodes, pairs=pairs, options={"num_iter": 3200})
    assert forecast.seconds > 3600 and forecast.sample is None


def test_the_slowest_link_of_those_in_use_sets_the_pace():
    nodes = stored_runs.nodes("ab", expected_gb_s=1) | stored_runs.nodes("c", expected_gb_s=0.1)
    slow, fast = (a_round(forecast_for(nodes, pairs=pairs)) for pairs in ("all", [["a", "b"]]))
    assert slow - fast == pytest.approx(QUICK_BYTES / 0.95 * (1 / 0.1e9 - 1 / 1e9), abs=0.01)


def test_a_narrow_pcie_link_is_the_limit(cluster):
    nodes = cluster("infiniband", 2)
    for link in nodes["n0"]["facts"]["stack"]["pcie"].values():
        link["width"] = 8
    assert forecast_for(nodes, options=DRAM).stretches[0].line_gb_s == pytest.approx(26.8, abs=0.1)


@pytest.mark.parametrize(
    ("nodes", "given", "assumed"),
    [
        ("ab", {}, "10 Gbit/s a link"),
        ("a", {}, "5 GB/s within one machine"),
        ("ab", {"options": {"backend": "POSIX"}}, "1 GB/s for storage"),
    ],
)
def test_an_unknown_rate_is_assumed_and_said(nodes, given, assumed):
    forecast = forecast_for({name: plans.node(name) for name in nodes}, **given)
    assert forecast.basis[0] == f"an assumed {assumed}"
    assert bool(forecast.traffic_bytes) == ("storage" not in assumed)


def test_incast_shares_its_receiver():
    nodes = stored_runs.nodes("abcd", expected_gb_s=1)
    forecast = forecast_for(nodes, load=["duplex", "incast"], engine="nixlbench")
    assert a_round(forecast, -1) - a_round(forecast, -2) == pytest.approx(2 * 0.82, rel=0.05)


def test_the_ranks_of_a_hand_over_share_a_link_or_have_one_each():
    def seconds(rails):
        nodes = stored_runs.nodes("ab", expected_gb_s=0.001, rails=rails)
        return a_round(forecast_for(nodes, kv_tp=2, test_timeout=1000, **KV))

    assert seconds("none") / seconds(["mlx5_0", "mlx5_1"]) == pytest.approx(2, rel=0.05)


def test_few_forks_cost_time():
    nodes = stored_runs.nodes([f"n{n}" for n in range(40)])
    few, many = (forecast_for(nodes, forks, pairs="ring") for forks in (5, 40))
    assert few.stretches == many.stretches and few.seconds > many.seconds


@pytest.mark.parametrize(
    "given", [{}, {"pairs": "sample"}, {"rails_at_once": False}, {"suite": "ci"}, KV | {"kv_tp": 2}]
)
def test_a_right_guess_of_the_nodes_foretells_the_plan(cluster, given):
    nodes, given = cluster("infiniband", 9), given | {"expected_gb_s": 50}
    planned = forecast_for(nodes, **given)
    engine, turns = "probe" if "kv_tp" in given else "nixlbench", 1 + 7 * ("rails_at_once" in given)
    guessed = outlook.of_settings(request(nodes, **given), outlook.Guess(engine, 9, 8, 8, turns))
    assert guessed.tests == planned.tests
    if given.get("suite") != "ci":  # whose backends and memory make some rails take turns
        assert guessed.rounds == planned.rounds
        assert guessed.seconds == pytest.approx(planned.seconds, rel=0.05)
        assert guessed.traffic_bytes == pytest.approx(planned.traffic_bytes, rel=0.05)


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(0, "1 s"), (99, "99 s"), (170, "3 min"), (3590, "1 h"), (8000, "2 h 15 min"), (1e5, "28 h")],
)
def test_durations_are_rough(seconds, shown):
    assert text.rough_duration(seconds) == shown


@pytest.mark.parametrize(
    ("size", "shown"), [(0, "0 B"), (999_000, "1 MB"), (1.26e9, "1.3 GB"), (224e12, "220 TB")]
)
def test_sizes_are_rough(size, shown):
    assert text.rough_bytes(size) == shown


def planned(bench, **settings):
    """Of a preflight, which leaves `latest` alone."""
    bench.passes("preflight", run_id="planned", **settings)
    return RunFolder(bench.folder / "results/planned").forecast


def timings_file(bench):
    return RunFolder(bench.latest).timings_file


def test_a_run_stores_and_prints_its_forecast_and_the_next_learns_from_it(fake):
    fake.passes(run_id="first")
    first = RunFolder(fake.latest).forecast
    assert forecast_text(first) in fake.output and first.basis[1] == "usual overheads"
    assert first.tests == len(fake.results["tests"])
    fake.passes(check_mode=True)
    assert "Based on the times last measured; the overheads of run first." in fake.output
    assert a_round(planned(fake)) == pytest.approx(1 + pace.BETWEEN_ROUNDS)  # as the fake takes
    assert planned(fake, expected_gb_s=25).basis[0] == "nixlops_expected_gb_s (25 GB/s)"
    assert "usual overheads" in planned(fake, engine="probe").basis


def test_where_no_rate_is_known_that_of_the_last_run_is_taken(fake):
    fake.passes()
    forecast = planned(fake, expected_gb_s=None, options={"num_iter": 64})
    assert forecast.basis[0] == "the rate last measured (47.5 GB/s)"


def test_the_probes_start_in_a_run_of_one_pair_is_not_that_of_every_test(fake):
    fake.passes(pairs=[["a", "b"]], suite="quick")
    run = RunFolder(fake.latest)
    results = analyze_run(run)
    results.tests[0].seconds = 20
    kept = overheads.of_run(run, run.plan | {"engine": "probe"}, results, Fake.traits, None)
    assert list(kept.seconds.values()) == [1] and max(kept.extra_seconds.values()) < 1


def test_a_run_of_other_nodes_says_nothing(fake):
    fake.passes(limit="ab")
    assert "usual overheads" in planned(fake, limit="cd").basis


def test_a_slow_node_and_its_retests_leave_no_trace(fake):
    fake.fleet.outcome = lambda test: {"gb_s": 1} if "a" in test.nodes else {}
    fake.fails()
    kept = json.loads(timings_file(fake).read_text())
    assert fake.results["retests"] and list(kept["gb_s"].values()) == [47.5]
    assert pace.CLOSING not in kept["slowness"]


def test_a_run_that_is_collected_later_says_nothing_of_ansibles_time(fake):
    fake.play(stop_before="plan_retests")
    fake.passes("collect")
    kept = json.loads(timings_file(fake).read_text())
    assert kept["seconds"] and not kept["slowness"]


@pytest.mark.parametrize("is_install", [True, False])
def test_an_hour_before_the_first_test_does_not_count(fake, is_install):
    usual = planned(fake)

    def after_an_hour(test):
        run = RunFolder(fake.latest)
        os.utime(run.plan_file, (run.path.stat().st_mtime - 3600,) * 2)
        run.update_state("a", {"probe_packages": "/cache"} if is_install else {})
        return {}

    fake.fleet.outcome = after_an_hour
    fake.passes()
    assert (pace.STARTING in json.loads(timings_file(fake).read_text())["slowness"]) != is_install
    assert planned(fake).seconds < 3 * usual.seconds


def test_rounds_whose_records_come_together_are_not_taken_for_the_start(fake):
    clocks = {node: itertools.count(skew * 1e6, 600) for skew, node in enumerate("abcd")}

    def an_hour_ago_and_every_ten_minutes(node):
        run = RunFolder(fake.latest)
        os.utime(run.plan_file, (run.path.stat().st_mtime - 3600,) * 2)
        return next(clocks[node])

    fake.fleet.clock = an_hour_ago_and_every_ten_minutes
    fake.passes()
    assert json.loads(timings_file(fake).read_text())["slowness"][pace.STARTING] < 1


def test_a_damaged_record_is_passed_over(fake):
    fake.passes(run_id="good")
    fake.passes(run_id="damaged")
    tables = ["3", *(f'{{"x": {figure}}}' for figure in ("0", "NaN", "1e99", '"1"'))]
    for damage in ("", "[]", "null", *(f'{{"engine": "nixlbench", "gb_s": {t}}}' for t in tables)):
        timings_file(fake).write_text(damage)
        assert planned(fake).basis[-1] == "the overheads of run good"


def test_released_runs_change_nothing(fake):
    usual = planned(fake)
    for stored in (ROOT / "tests/fixtures/a76db35").iterdir():
        copy = RunFolder(shutil.copytree(stored, fake.folder / "results" / stored.name))
        copy.update_info(launcher="fake")
    assert planned(fake) == usual


def test_a_resumed_run_takes_time_for_what_is_left_and_disk_for_all(fake):
    fake.fleet.outcome = lambda test: {"exit_codes": (1, 1)} if test.number == 1 else {}
    fake.fails(run_id="first", retests=0)
    whole = planned(fake)
    rest = planned(fake, resume="first")
    assert (rest.tests, rest.rounds) == (1, 1)
    assert rest.disk_bytes == pytest.approx(whole.disk_bytes, rel=0.1)


def test_before_the_workers_start_it_says_what_it_assumes(fake, monkeypatch):
    traits = Traits(unseen="GPUs", why_no_image="it is fake", queues=True)
    monkeypatch.setattr(Fake, "traits", traits)
    monkeypatch.setitem(registry.TRAITS, "fake", traits)
    fake.passes(check_mode=True, gpus="auto")
    assumed = "assuming 4 node(s) with 8 GPU(s) and 8 rail(s), and the engine probe"
    assert f"usual overheads; {assumed}; not counting the queue." in fake.output
    fake.passes(run_id="first")
    assert fake.output.count("Forecast: ") == 1 and "assuming" not in fake.output
    fake.passes(check_mode=True, gpus="auto")
    assert "for 12 test(s) in 6 round(s) and 2 under load" in fake.output
    assert "run first; assuming 4 node(s) with no GPU(s) and 1 rail(s)" in fake.output


@pytest.mark.parametrize(
    ("launcher", "rate"),
    [(many_on_docker, "the ports' rates (50 GB/s)"), (standin_slurm, "an assumed 100 Gbit/s")],
)
def test_check_mode_starts_nothing_and_counts_the_tests_to_come(tmp_path, launcher, rate):
    nodes = SimulatedNodes(tmp_path, 2)
    bench = InProcess(tmp_path, nodes.names, nixlops_gpus="auto")
    with launcher.cluster(bench, nodes):
        bench.passes(check_mode=True)
    assert "for 32 test(s) in 4 round(s)" in bench.output and f"Based on {rate}" in bench.output
    assert not nodes.workers


def test_elastic_tests_take_their_phases():
    elastic = {"plans": {"two": [[0, 1]] * 2}, "kinds": ["drill", "rdma"], "timeout": 300}
    asked = request("ab")
    asked = replace(asked, run=asked.run | {"elastic": elastic})
    with_gpus, without = (
        outlook.of_settings(asked, outlook.Guess("probe", 2, gpus, 1, 1)) for gpus in (8, 0)
    )
    assert (with_gpus.tests, with_gpus.rounds, with_gpus.traffic_bytes) == (4, 2, 0)
    assert a_round(with_gpus, 1) - a_round(without, 1) == pytest.approx(30)


def test_it_walks_the_tests_once(monkeypatch):
    nodes, walks, walk = stored_runs.nodes("abcd"), [], schedule._measurements
    plan = plans.plan_for(nodes)
    monkeypatch.setattr(schedule, "_measurements", lambda own: walks.append(own) or walk(own))
    outlook.of_plan(request(nodes), plan, nodes)
    assert walks == [plan]


def test_its_failure_does_not_stop_a_run(fake, monkeypatch):
    monkeypatch.setattr(pace, "phases", lambda *_: 1 / 0)
    fake.passes()
    assert "No forecast (ZeroDivisionError" in fake.output and "timings are not kept" in fake.output
    assert RunFolder(fake.latest).forecast is None
