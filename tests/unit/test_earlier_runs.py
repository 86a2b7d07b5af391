"""A run against a baseline, and the suspects of the last run."""

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import suspects
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan.suspects import (
    pairs as suspect_pairs,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import update_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support.plans import new_run
from support.stored_runs import initiator_log, node, nodes, slow_sender, store

import nixlops
from nixlops.cli import main


@pytest.fixture
def before(tmp_path):
    return store(tmp_path / "before", nodes("abcd"))


def test_each_drop_stands_beside_what_changed_on_its_nodes(before, tmp_path, capsys):
    upgraded = nodes("abcd") | {"c": node("c", kernel="6.11.0", firmware="28.50")}
    after = store(tmp_path / "after", upgraded, slow_sender("c", 44))
    results = nixlops.compare(before, after)
    assert results.status == "pass"
    assert [drop.percent for drop in results.comparison.drops] == [7.4] * 6
    changes = ["c: NIC firmware 28.43 to 28.50", "c: kernel 6.8.0 to 6.11.0"]
    assert results.comparison.drops[0].changes == changes
    assert main(["compare", str(before), str(after)]) == 0
    assert "7.4%  " + "; ".join(changes) in capsys.readouterr().out
    assert nixlops.compare(before, after, drop_percent=10).comparison.drops == []


def test_the_driver_the_image_and_nixl_are_compared_too(tmp_path):
    runs = []
    for version in "12":
        inspections = nodes("ab", gpus=1)
        for facts in (inspection["facts"] for inspection in inspections.values()):
            facts["gpus"]["devices"] = [{**facts["gpus"]["devices"][0], "driver": version}]
            facts["nixlbench"]["sha256"] = version * 64
        runs.append(store(tmp_path / version, inspections))
        update_json(runs[-1] / "image.json", {"reference": f"i@{version}", "architectures": {}})
    changes = nixlops.compare(*runs).comparison.changes
    assert [(change.what, change.nodes) for change in changes] == [
        (what, ["a", "b"]) for what in ("driver", "image", "NIXL")
    ]


def test_a_drop_that_no_other_reference_shows_fails_the_gate(tmp_path):
    def run(name, names, gb_s):
        outcome = {"gb_s": gb_s, "protocol": "zero-copy | cuda_ipc/cuda"}
        return str(store(tmp_path / name, nodes(names), lambda _: outcome))

    before, after = run("before", "abc", 700), run("after", "abcd", 500)
    assert main(["analyze", after]) == 2
    assert main(["compare", before, after]) == 1
    results = nixlops.compare(before, after)
    assert [finding.kind for finding in results.findings] == ["cluster"]
    assert {test.status for test in results.tests} == {"slow"}  # the new node's too


def dropping(hits):
    return lambda test: {"gb_s": 47.5 * 0.86} if hits(test) else {}


@pytest.mark.parametrize(
    ("hits", "kind", "named", "rails", "part"),
    [
        (lambda test: True, "cluster", [], [], "the cluster"),
        (lambda test: "c" in test.nodes, "node", ["c"], [], "node c"),
        (lambda test: test.rail == 1, "rail", [], [1], "rail 1 of the cluster"),
        (lambda test: test.rail == 1 and "c" in test.nodes, "rail", ["c"], [1], "rail 1 of node c"),
        (lambda t: "write" in t.id, "cluster", [], [], "the cluster in 02-ucx-write-dram-dram"),
    ],
)
def test_a_median_that_drops_fails_and_says_what_changed(tmp_path, hits, kind, named, rails, part):
    def run(name, outcome, **traits):
        def on_its_rail(test):
            return {"protocol": f"zero-copy | rc_mlx5/mlx5_{test.rail}:1", **outcome(test)}

        inspections = nodes("abcd", rails="all", **traits)
        return store(tmp_path / name, inspections, on_its_rail, rails="all")

    before, after = run("before", lambda _: {}), run("after", dropping(hits), kernel="6.11.0")
    results = nixlops.compare(before, after)
    [finding] = results.findings
    assert (results.status, results.bad_nodes) == ("fail", [])
    assert (finding.kind, finding.nodes, finding.rails) == (kind, named, rails)
    assert finding.message.startswith(f"the median of {part} dropped by 14% since before")
    assert "changed: kernel 6.8.0 to 6.11.0" in finding.message
    assert nixlops.compare(before, after, drop_percent=15).passed


def test_the_baseline_latest_is_the_last_run_with_figures(before):
    new_run(before.parent, "preflight", ["a"])
    assert nixlops.compare(before.parent / "latest", before).comparison.baseline == "before"


@pytest.mark.parametrize(
    ("given", "difference"),
    [
        ({"options": {"num_iter": 64}}, "num_iter was 32, and is 64"),
        ({"options": {"enable_vmm": True}}, "enable_vmm was 0, and is 1"),
        ({"options": {"op_type": "READ"}}, "has the case 02-ucx-write-dram-dram, which this run"),
        ({"engine": "probe"}, "the engine was nixlbench, and is probe"),
    ],
)
def test_runs_that_measure_otherwise_are_refused(before, tmp_path, capsys, given, difference):
    after = store(tmp_path / "after", nodes("abcd"), **given)
    assert main(["compare", str(before), str(after)]) == 2
    assert difference in capsys.readouterr().err


def test_loose_logs_can_be_compared(tmp_path):
    logs = {"old": (40, 1), "new": (34.4, 1), "threads": (40, 4)}
    for name, (gb_s, threads) in logs.items():
        (tmp_path / name).write_text(initiator_log("a", gb_s, num_threads=threads))
    assert nixlops.compare(tmp_path / "old", tmp_path / "new").status == "fail"
    with pytest.raises(nixlops.NixlopsError, match="num_threads was 1, and is 4"):
        nixlops.compare(tmp_path / "old", tmp_path / "threads")


def test_other_criteria_never_overwrite_a_runs_own_results(before, tmp_path):
    with pytest.raises(nixlops.NixlopsError, match="choose another folder"):
        nixlops.analyze(before, expected_gb_s=100, output_dir=before)
    assert nixlops.analyze(before, expected_gb_s=100, output_dir=tmp_path / "o").status == "fail"
    assert nixlops.analyze(before, output_dir=before).passed


@pytest.mark.parametrize("name", ["report.html", "results.csv", "junit.xml", "bad-nodes.txt"])
def test_a_file_that_is_not_ours_is_not_replaced(before, tmp_path, name):
    for _ in range(2):
        nixlops.analyze(before, output_dir=tmp_path / "ours")
    (tmp_path / name).write_text("mine")
    with pytest.raises(nixlops.NixlopsError, match=f"{name} is not from nixlops"):
        nixlops.analyze(before, output_dir=tmp_path)
    assert [path.read_text() for path in tmp_path.glob("*.*")] == ["mine"]


def last_suspects(folder):
    return suspects.of_run(suspects.last_run(folder), with_rails=False)


def test_a_suspect_that_is_left_out_is_no_pass(before):
    earlier = {"run_id": "old", "nodes": ["a", "x"], "links": [], "healthy": ["b", "c", "d"]}
    RunFolder(before).update_info(suspects=earlier)
    assert nixlops.analyze(before).status == "error"
    assert last_suspects(before.parent)["nodes"] == ["x"]


def test_a_suspect_meets_healthy_peers_and_a_bad_link_is_tested_again(tmp_path):
    def outcome(test):
        return {"gb_s": 20} if "a" in test.nodes or set(test.nodes) == {"b", "c"} else {}

    store(tmp_path / "run", nodes("abcdefgh"), outcome)
    pairs = set(map("".join, suspect_pairs(last_suspects(tmp_path), "abcdefgh")))
    assert {"bc", "cb", "de"} <= pairs
    assert {pair for pair in pairs if "a" in pair} == {"ad", "ae", "af", "da", "ea", "fa"}
    with pytest.raises(nixlops.NixlopsError, match=r"no suspect \(a, b, c\)"):
        suspect_pairs(last_suspects(tmp_path), "de")


def test_suspects_need_a_run_that_names_some(tmp_path):
    def refusal():
        with pytest.raises(nixlops.NixlopsError) as error:
            last_suspects(tmp_path)
        return str(error.value)

    assert "holds no earlier run" in refusal()
    store(tmp_path / "1", nodes("abcd"))
    assert "run 1 names no node" in refusal()
    store(tmp_path / "2", nodes("abcd", rails="mlx5_0"), slow_sender("a"))
    assert "set nixlops_rails again" in refusal()
