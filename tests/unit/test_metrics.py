"""results.prom, and the alert rules."""

import json
import re
import sys
from datetime import datetime
from pathlib import Path

import pytest
import yaml
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import write_all
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict.rail_figures import figures
from prometheus_client.parser import text_string_to_metric_families
from support import made_up
from support.fat_tree import FatTree, Fault
from support.prometheus import ALERTS, promtool
from support.runs import ROOT
from support.stored_runs import initiator_log, nodes, slow_sender, store

import nixlops

RELEASED = ROOT / "tests/fixtures/a76db35"
RULE_TESTS = Path(__file__).with_name("alerts_test.yml")
ONE_CASE = [{"start_block_size": "64MiB"}]


def read(folder):
    """Each metric's values by node, rail and direction, or by its only label."""
    text = (folder / "results.prom").read_text()
    promtool("check", "metrics", stdin=text)
    order = ("status", "node", "rail", "direction")
    return {
        family.name.removeprefix("nixlops_"): {
            " ".join(sample.labels[name] for name in order if name in sample.labels): sample.value
            for sample in family.samples
        }
        for family in text_string_to_metric_families(text)
    }


def metrics_of(run, tmp_path, **settings):
    nixlops.analyze(run, output_dir=tmp_path / "out", **settings)
    return read(tmp_path / "out")


def slow(metrics):
    return {side for side, share in metrics["line_rate_ratio"].items() if share < 0.8}


def test_promtool_passes_the_tests_of_every_rule():
    promtool("test", "rules", RULE_TESTS)
    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    tests = (
        test.get("alert_rule_test", []) for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]
    )
    fired = {case["alertname"] for own in tests for case in own if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in group["rules"]}


def test_the_rules_and_the_page_name_the_metrics_that_there_are(tmp_path):
    there = {f"nixlops_{name}" for name in metrics_of(RELEASED / "rails", tmp_path)}
    there.add("nixlops_job_exit_status")
    assert set(re.findall(r"nixlops_\w+", ALERTS.read_text())) <= there
    names = there | set(re.findall(r"Nixlops\w+", ALERTS.read_text()))
    page = (ROOT / "docs/nightly.md").read_text()
    assert [name for name in names if f"| `{name}`" not in page] == []


def test_a_released_run_with_a_slowed_node_keeps_its_own_time(tmp_path):
    run = RELEASED / "nixlbench-retests"
    metrics = metrics_of(run, tmp_path)
    [node] = (run / "bad-nodes.txt").read_text().split()
    assert slow(metrics) == {f"{node} default send"} and len(metrics["line_rate_ratio"]) == 8
    assert metrics["node_drain"] == {name: name == node for name in "abcd"}
    assert metrics["run_status"] == {"pass": 0, "fail": 1, "error": 0}
    created = datetime.fromisoformat(json.loads((run / "run.json").read_text())["created"])
    assert metrics["run_start_timestamp_seconds"] == {"": created.timestamp()}


def test_series_grow_with_nodes_and_rails_and_colliding_flows_blame_nobody(tmp_path):
    write_all(tmp_path, made_up.troubled_fabric(), None)
    metrics = read(tmp_path)
    assert slow(metrics) == {"gpu-5 3 send"}
    assert sum(map(len, metrics.values())) <= 64 * (8 * 4 + 2) + 5


@pytest.mark.parametrize("pairing", ["all", "ring", "sample:2"])
@pytest.mark.parametrize("level", [0.5, 0])
def test_on_a_hashed_fabric_only_the_slow_side_of_the_slow_nic_is_low(pairing, level):
    fault = Fault("nic", "n3", level, "receive", rail=1)
    found = list(figures(FatTree(16, 4, [fault], rails=2, pairing=pairing).run()))
    assert {figure[:3] for figure in found if figure.gb_s < 40} == {("n3", "1", "receive")}
    assert len({figure[:3] for figure in found}) == 16 * 2 * 2


def test_nodes_behind_a_slow_switch_are_not_low():
    results = FatTree(16, 4, [Fault("slow leaf", "n3")]).run()
    assert [finding.kind for finding in results.findings] == ["switch"]
    assert min(figure.gb_s for figure in figures(results)) > 40


def test_a_rail_that_is_slow_in_one_case_shows(tmp_path):
    def outcome(test):
        return slow_sender("c")(test) if test.case["effective"]["op_type"] == "READ" else {}

    run = store(tmp_path / "run", nodes("abcd"), outcome)
    assert {side[0] for side in slow(metrics_of(run, tmp_path))} == {"c"}


def test_a_node_that_fails_preflight_or_every_test_stays_in_sight(fake):
    fake.fleet.errors["b", "inspect"] = "unreachable"
    fake.fails()
    metrics = read(fake.latest)
    assert metrics["node_measured"] == {"a": 1, "b": 0, "c": 1, "d": 1} and not slow(metrics)

    fake.fleet.errors.clear()
    fake.fleet.outcome = lambda test: {"exit_codes": (1, 1)} if "c" in test.nodes else {}
    fake.fails()
    metrics = read(fake.latest)
    assert metrics["node_measured"] == {"a": 1, "b": 1, "c": 0, "d": 1}
    assert slow(metrics) == {"c default send", "c default receive"}

    fake.fleet.outcome = lambda test: {"exit_codes": (1, 1)}
    fake.fails()
    metrics = read(fake.latest)
    assert set(metrics["node_measured"].values()) == {0} and not slow(metrics)


def test_a_run_that_ends_in_preflight_has_its_status_and_nodes(fake):
    fake.fleet.errors = {(node, "inspect"): "unreachable" for node in "abcd"}
    fake.fails()
    metrics = read(fake.latest)
    assert metrics["run_status"]["error"] == 1
    assert metrics["node_measured"] == dict.fromkeys("abcd", 0)


def test_without_a_line_rate_there_is_only_the_bandwidth(tmp_path):
    metrics = metrics_of(RELEASED / "before", tmp_path)
    assert metrics["line_rate_ratio"] == {}
    assert metrics["bandwidth_bytes_per_second"]["a default send"] == 24_221_878


def test_storage_has_a_rail_of_its_own_and_no_line_rate(tmp_path):
    suite = [{"backend": "POSIX", "op_type": "READ", "start_block_size": "64MiB"}]
    metrics = metrics_of(store(tmp_path / "run", nodes("ab"), suite=suite), tmp_path)
    assert [*metrics["bandwidth_bytes_per_second"]] == ["a storage receive", "b storage receive"]
    assert metrics["line_rate_ratio"] == {}


def test_a_hand_over_counts_with_its_control(fake):
    fake.variables.pop("nixlops_suite")
    fake.fleet.outcome = lambda test: {"protocol": lambda rail: "zero-copy | tcp/eth0"}
    fake.play(suite="kv", kv_model="layers=4,kv_heads=8,head_dim=128", kv_tokens=8192)
    speed = fake.results["tests"][0]["speed"]
    assert speed["control_gb_s"] != speed["gb_s"]
    shares = set(read(fake.latest)["line_rate_ratio"].values())
    assert shares == {speed["control_gb_s"] / speed["expected_gb_s"]}


def test_an_elastic_run_has_no_speeds(tmp_path):
    metrics = metrics_of(ROOT / "tests/fixtures/format-1-elastic", tmp_path)
    assert (metrics["run_status"]["pass"], metrics["node_measured"]) == (1, {"a": 1})
    assert metrics["bandwidth_bytes_per_second"] == {}


def test_loose_logs_have_no_time(tmp_path):
    (tmp_path / "one.log").write_text(initiator_log("a", 47))
    metrics = metrics_of(tmp_path / "one.log", tmp_path)
    assert metrics["run_status"]["pass"] == 1 and "run_start_timestamp_seconds" not in metrics


def test_a_name_stays_a_labels_value(tmp_path):
    name = 'a"} 1\nnixlops_run_status{status="pass\\'
    results = made_up.fabric(2)
    results.tests = [made_up.transfer(name, "b\udcff", 0)]
    write_all(tmp_path, results, None)
    assert read(tmp_path)["node_measured"] == {name: 1, "b?": 1}


@pytest.mark.parametrize("name", ["results.prom", "rails.json"])
def test_another_file_of_that_name_is_not_replaced(tmp_path, name):
    for _ in range(2):
        nixlops.analyze(RELEASED / "rails", output_dir=tmp_path)
    (tmp_path / name).write_text("mine 1\n")
    with pytest.raises(nixlops.NixlopsError, match=f"{name} is not from nixlops"):
        nixlops.analyze(RELEASED / "rails", output_dir=tmp_path)
    assert (tmp_path / name).read_text() == "mine 1\n"


def test_without_the_library_a_run_passes_and_says_so_once(fake, monkeypatch):
    fake.passes()
    assert "prometheus" not in fake.output
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    fake.passes()
    assert fake.output.count("pip install prometheus-client") == 1
    assert not (fake.latest / "results.prom").exists()
