"""`nixlops history`: what it names, and which runs it compares."""

import json
import random
import shutil

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import digests
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import history as analysis
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import write_all
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import runs
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support import made_up
from support.nights import Loss, Nights, name, named, open_run, write_results
from support.runs import ROOT

import nixlops
from nixlops.cli import main

ONE, THREE = ("gpu-1",), ("gpu-1", "gpu-4", "gpu-7")
EVERYONE = Nights(12).nodes


def small(*losses, **more):
    return Nights(**{"size": 12, "rails": 4, "losses": losses} | more)


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_noisy_fleet_of_64_nodes_has_no_decline(seed):
    upgrades = [(15, "driver", "2", ())]
    assert named(Nights(upgrades=upgrades, dips=0.05, seed=seed).history()) == []


@pytest.mark.parametrize(
    ("loss", "wanted"),
    [
        (Loss(ONE, 3, "send", drift=0.003), ("rail", "drift", [*ONE], ["3"], "send")),
        (Loss(ONE, 3, op="READ", drift=0.003), ("rail", "drift", [*ONE], ["3"], "both")),
        (Loss(ONE, drift=0.003), ("node", "drift", [*ONE], [], "both")),
        (Loss(drift=0.003), ("fleet", "drift", EVERYONE, [], "both")),
        (Loss(rail=2, drift=0.003), ("fleet", "drift", EVERYONE, ["2"], "both")),
    ],
)
def test_a_drift_is_laid_on_what_has_it(loss, wanted):
    history = small(loss).history()
    assert named(history) == [wanted]
    assert history.declines[0].percent == pytest.approx(8.7, abs=1.5)


def test_a_node_that_sinks_faster_than_its_sinking_fleet():
    history = small(Loss(drift=0.002), Loss(ONE, drift=0.003)).history()
    assert [entry[:3] for entry in named(history)] == [
        ("fleet", "drift", EVERYONE),
        ("node", "drift", [*ONE]),
    ]


def test_a_step_has_the_change_that_came_with_it_and_a_drift_is_no_step():
    upgrades = [(8, "driver", "2", ()), (15, "NIC firmware", "2", (*THREE, "gpu-9"))]
    losses = Loss(THREE, since=15, step=0.04), Loss(("gpu-9",), drift=0.003)
    drift, step = small(*losses, upgrades=upgrades).history().declines
    assert (drift.shape, drift.nodes) == ("drift", ["gpu-9"])
    assert (step.shape, step.nodes, step.since) == ("step", [*THREE], name(15))
    assert [(change.what, change.nodes) for change in step.changes] == [("NIC firmware", [*THREE])]


def test_a_rolling_upgrade_is_one_decline():
    nights = dict(zip(THREE, (12, 15, 18), strict=True))
    losses = (Loss((node,), since=night, step=0.05) for node, night in nights.items())
    upgrades = [(night, "driver", "2", (node,)) for node, night in nights.items()]
    [decline] = small(*losses, upgrades=upgrades).history().declines
    assert (decline.nodes, decline.since, len(decline.changes)) == ([*THREE], name(12), 3)


def test_a_step_of_most_nodes_names_only_those():
    most = tuple(EVERYONE[:9])
    history = small(Loss(most, since=15, step=0.06)).history()
    assert named(history) == [("fleet", "step", [*most], [], "both")]


@pytest.mark.parametrize(
    "loss",
    [
        Loss(ONE, since=10, until=25, step=0.3),
        Loss(ONE, since=28, step=0.3),
        Loss(since=28, step=0.3),
        Loss(tuple(EVERYONE[1:]), since=15, step=-0.06),
    ],
    ids=["repaired", "two bad nights", "two of the fleet", "the others gain"],
)
def test_what_is_no_decline(loss):
    assert named(small(loss).history()) == []


def test_an_old_fault_hides_no_later_drift():
    history = small(Loss(ONE, until=10, step=0.5), Loss(ONE, since=10, drift=0.005)).history()
    assert named(history) == [("node", "drift", [*ONE], [], "both")]


def test_in_a_ring_a_nodes_neighbours_are_not_named(tmp_path):
    small(Loss(ONE, drift=0.004), size=8, rails=1, peers=1).store(tmp_path)
    assert named(nixlops.history(tmp_path)) == [("node", "drift", [*ONE], [], "both")]


def test_with_a_single_peer_it_may_be_either(tmp_path):
    small(Loss(ONE, way="send", drift=0.004), size=2, rails=1, peers=1).store(tmp_path)
    assert named(nixlops.history(tmp_path)) == [("link", "drift", ["gpu-1", "gpu-0"], [], "send")]


def test_the_command_names_what_every_nights_gate_has_passed(fake, monkeypatch, capsys):
    for night in range(10):
        gb_s = 47.5 * (1 - 0.005 * night)
        fake.fleet.outcome = lambda test, own=gb_s: {"gb_s": own} if test.initiator == "c" else {}
        fake.passes(run_id=name(night))
    monkeypatch.chdir(fake.folder)
    assert main(["history"]) == 1
    assert "c, sending: down 4.5% in a drift" in capsys.readouterr().out
    assert main(["history", "results", "--json"]) == 1
    document = json.loads(capsys.readouterr().out)
    assert document == json.loads((fake.folder / "results/history.json").read_text())
    assert document == nixlops.history().to_dict()
    assert [run["run_id"] for run in document["runs"]] == list(map(name, range(10)))


def test_only_like_finished_runs_are_compared(tmp_path, monkeypatch):
    nights = small(count=8, size=6, rails=2)
    nights.store(tmp_path)
    open_run(tmp_path / name(7), 7, settings={"nixlops_pairs": "'all'"})

    def add(label, change=lambda results: None, **info):
        results = next(small(Loss(step=0.3), size=6, rails=2).results())
        change(results)
        write_results(tmp_path / label, results)
        open_run(tmp_path / label, 10 + len(list(tmp_path.iterdir())), **info)

    def keep(results, is_wanted):
        results.tests = list(filter(is_wanted, results.tests))

    add("engine", lambda results: setattr(results, "engine", "probe"))
    add("suite", lambda results: results.cases[made_up.CASES["READ"]].update(num_threads="4"))
    add("rails", lambda results: keep(results, lambda test: test.rail == 0))
    add("ring", settings={"nixlops_pairs": "'ring'"})
    add("empty", lambda results: keep(results, lambda test: False))
    add("spot", suspects={})
    add("elastic", elastic={})
    add("preflight", launched=False)
    add("stopped", error="it broke")
    add("running", retested=False, controller={"pid": 1, "measures": True, "identity": "x"})
    monkeypatch.setattr(runs, "_identity", lambda pid: "x")
    add("cut")
    (tmp_path / "cut/results.json").write_text('{"format": 1, "tests": [')
    add("newer", format=2)
    add("first try")
    add("two", lambda r: keep(r, lambda t: {*t.nodes} == {"gpu-0", "gpu-1"}), resumes="/first try")
    open_run(tmp_path / "two", 40, resumes="/first try", settings={"nixlops_pairs": "'all'"})
    (tmp_path / "photos").mkdir()
    (tmp_path / "latest").symlink_to(name(7))
    history = nixlops.history(tmp_path)
    assert ([run.run_id for run in history.runs], history.declines) == ([*map(name, range(8))], [])
    assert history.left_out == {
        "engine": "another engine",
        "suite": "other tests",
        "rails": "other rails",
        "ring": "another nixlops_pairs",
        "empty": "no figure at a judged block size",
        "spot": "a check of single nodes",
        "elastic": "an elastic run",
        "preflight": "a preflight, or a run that did not start",
        "stopped": "not finished",
        "running": "still going on",
        "cut": "damaged, or of another format",
        "newer": "no run of this nixlops",
        "first try": "resumed by a later run",
        "two": "of few of the nodes",
        "photos": "no run of this nixlops",
    }


def test_nodes_come_and_go_and_only_the_latest_runs_count(tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "MAX_RUNS", 20)

    def write(folder, results):
        absent = "gpu-2" if folder.name < name(20) else "gpu-1"
        results.tests = [test for test in results.tests if absent not in test.nodes]
        write_results(folder, results)

    small(Loss(ONE, drift=0.01), size=6, rails=1, count=25, peers=3).store(tmp_path, write)
    history = nixlops.history(tmp_path)
    assert (history.declines, sorted(history.left_out)) == ([], [*map(name, range(5))])


def test_released_runs_open(tmp_path, capsys):
    shutil.copytree(ROOT / "tests/fixtures/a76db35", tmp_path, dirs_exist_ok=True)
    assert main(["history", str(tmp_path)]) == 0
    assert "Too few runs to judge" in capsys.readouterr().out
    history = nixlops.history(tmp_path)
    assert [run.run_id for run in history.runs] == ["before", "baseline"]
    assert not history.is_judged and "damaged" not in str(history.left_out)


def test_a_digest_is_the_same_from_either_file_and_results_json_decides(tmp_path):
    results = made_up.fabric(8, rails=2)
    made_up.collide(results)
    made_up.slow_nic(results, "gpu-5", 1)
    write_all(tmp_path, results, None)
    run = RunFolder(tmp_path)
    stored, document = digests.of_run(run), json.loads(run.results_file.read_text())
    run.results_file.write_text(json.dumps(document | {"engine": "probe"}, indent=2))
    assert (digests.of_run(run).engine, digests.of_run(run).figures) == ("probe", stored.figures)
    write_results(tmp_path, results)
    run.digest_file.unlink()
    assert digests.of_run(run) == stored


@pytest.mark.parametrize("file", ["history.html", "history.json"])
def test_another_file_of_that_name_is_not_replaced(tmp_path, capsys, file):
    small(count=1).store(tmp_path)
    assert [main(["history", str(tmp_path)]) for _ in range(2)] == [0, 0]
    (tmp_path / file).write_text("mine")
    assert main(["history", str(tmp_path)]) == 2
    assert f"{file} is not from nixlops" in capsys.readouterr().err
    assert main(["history", str(tmp_path), "--output-dir", str(tmp_path / "other")]) == 0
    assert (tmp_path / file).read_text() == "mine" and (tmp_path / "other" / file).exists()


def test_a_folder_without_runs_is_refused_and_gets_no_file(tmp_path):
    open_run(tmp_path / "run", 0, launched=False)
    before = sorted(tmp_path.rglob("*"))
    for folder, why in {"": "run: a preflight", "run": "is one run", "no": "no folder"}.items():
        with pytest.raises(nixlops.NixlopsError, match=why):
            nixlops.history(tmp_path / folder, output_dir=tmp_path / folder)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("seed", range(40))
def test_any_gaps_and_losses_give_a_page(tmp_path, seed):
    chance = random.Random(seed)
    count, size = chance.choice([1, 2, 7, 9, 20]), chance.choice([2, 3, 6])
    nights = Nights(size, chance.choice([1, 2]), count, noise=chance.choice([0, 0.01]), seed=seed)
    for _ in range(3):
        nodes = tuple(chance.sample(nights.nodes, chance.randrange(size)))
        kind = chance.choice([{"step": chance.uniform(-0.3, 0.9)}, {"drift": 0.02}])
        nights.losses.append(Loss(nodes, since=(since := chance.randrange(count)), **kind))
        nights.upgrades.append((since, "driver", str(since), nodes))

    def write(folder, results):
        results.tests[1:] = [test for test in results.tests[1:] if chance.random() < 0.6]
        write_results(folder, results)

    history = nixlops.history(nights.store(tmp_path, write), output_dir=tmp_path)
    assert all(decline.percent > 0 and decline.nodes for decline in history.declines)
    assert (tmp_path / "history.html").read_text().count("<figure>") == len(history.declines) + 1
