"""Input beyond a limit is refused, by its cause; a misspelt name is refused too."""

import gzip

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import limits
from ansible_collections.nixlops.bench.plugins.plugin_utils.results import log_files, sources
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import misspelt
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import VARIABLES
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import sharing
from support.plans import node, plan_for
from support.stored_runs import initiator_log, target_log

import nixlops
from nixlops import NixlopsError


def test_too_many_nodes_or_pairs_are_refused_before_a_node_is_touched():
    limits.check_nodes(1000, "all")
    limits.check_nodes(limits.MAX_NODES, "sample:8")
    with pytest.raises(NixlopsError, match=r"16,773,120 tests .* nixlops_pairs=sample"):
        limits.check_nodes(4096, "all")
    with pytest.raises(NixlopsError, match="16,385 nodes, and the limit is 16,384"):
        limits.check_nodes(limits.MAX_NODES + 1, "ring")


def test_a_plan_counts_the_cases_that_a_pair_runs():
    nodes = {f"n{number}": node(f"n{number}", gpus=number % 2) for number in range(708)}
    with pytest.raises(NixlopsError, match="1,001,112 tests or more, and the limit is 1,000,000"):
        plan_for(nodes)
    del nodes["n0"]
    assert len(plan_for(nodes)["cases"]) == 4


def test_a_log_beyond_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.log").open("wb") as log:
        log.truncate(log_files.MAX_LOG_BYTES + 1)
    with pytest.raises(NixlopsError, match=r"huge\.log is larger than 8 GiB"):
        nixlops.analyze(tmp_path)


def test_a_packed_log_counts_by_what_it_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(log_files, "MAX_LOG_BYTES", 10_000)
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"line\n" * 2001))
    with pytest.raises(NixlopsError, match="the limit for a log"):
        nixlops.analyze(tmp_path)


def test_many_runs_in_one_file_are_paired_up_to_the_limit(tmp_path, monkeypatch):
    (tmp_path / "a.log").write_text(initiator_log("a", 40) * 150)
    (tmp_path / "b.log").write_text("".join(target_log(f"b{n}") for n in range(150)))
    tests = nixlops.analyze(tmp_path).tests
    assert [(t.status, t.target) for t in tests] == [("pass", f"b{n}") for n in range(150)]
    monkeypatch.setattr(sources, "MAX_PROCESSES", 299)
    with pytest.raises(NixlopsError, match="more than 299 processes"):
        nixlops.analyze(tmp_path)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("nixlops_expected_gbs", "nixlops_expected_gb_s"),
        ("nixlops_runid", "nixlops_run_id"),
        ("nixlops_toolkit_managed", "nixlops_toolkit_manage"),
        ("nixlops_partition", "nixlops_slurm_partition"),
        ("NIXLOPS_SUITE", "nixlops_suite"),
        ("nixlops-output-dir", "nixlops_output_dir"),
        ("nixlop_pairs", "nixlops_pairs"),
        ("nixl_ops_engine", "nixlops_engine"),
        ("expected_gb_s", "nixlops_expected_gb_s"),
    ],
)
def test_a_misspelt_variable_is_refused_with_the_nearest_real_one(written, meant):
    with pytest.raises(NixlopsError, match=rf"^{written} is no variable .*did you mean {meant}\?"):
        misspelt.check([written])


def test_other_variables_are_let_through():
    others = ["nixl_version", "nvidia_driver", "ntp_servers", "ansible_host", "_nixlops_run"]
    assert misspelt.check([*VARIABLES, *others]) == []
    assert misspelt.check(["expected_gb_s"], is_set=lambda _: True) == []
    assert misspelt.check(["nixlops_ticket"]) == ["nixlops_ticket is no variable of nixlops.bench"]


@pytest.mark.parametrize(
    "piece", ["[pod/", "(--a", "(--obj_secret_key", "A=", "key: '", "://a:", "| x by ucp_a", "1 "]
)
def test_a_log_of_one_repeated_piece_is_read_to_its_end(tmp_path, piece):
    """With a pattern that is quadratic, each of these would take minutes."""
    (tmp_path / "a.log").write_text(piece * (1_300_000 // len(piece)))
    assert nixlops.analyze(tmp_path / "a.log").status == "fail"


@pytest.mark.parametrize(
    "content", ["[" * 100_000, '{"format": 1, "criteria": 5}', '{"format": 1, "nodes": [[]]}']
)
def test_a_damaged_run_record_is_named(tmp_path, content):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(NixlopsError, match=r"nested too deeply|is damaged"):
        nixlops.analyze(tmp_path)


def test_nodes_share_equal_facts_and_keep_their_own():
    first = {"topology": {"GPU0": ["PIX"]}, "gpus": [{"uuid": "a", "mig": []}], "rate": 1}
    second = {"topology": {"GPU0": ["PIX"]}, "gpus": [{"uuid": "b", "mig": []}, {}], "rate": None}
    shared = sharing.like(second, first)
    assert shared == second
    assert shared["topology"] is first["topology"]
    assert shared["gpus"][0]["mig"] is first["gpus"][0]["mig"]
