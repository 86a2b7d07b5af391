"""Bad input that only Ansible can bring. tests/unit/test_refusals.py has the rest."""

import json

import pytest
from support.runs import local_nodes


def one_message(bench, message):
    """The playbook failed in one task, with this message, before any worker started."""
    [failure] = [line for line in bench.output.splitlines() if line.startswith("fatal:")]
    assert message in failure
    assert "Start the workers" not in bench.output


@pytest.mark.parametrize(
    ("inventory", "limit", "message"),
    [
        ({"other": {"hosts": {"a": {}}}}, [], "the inventory has no nodes"),
        ({"nixl_nodes": {}}, ["--limit", "a"], "the inventory has no nodes"),
        ({**local_nodes("a"), "other": {"hosts": {"x": {}}}}, ["--limit", "x"], "leaves no nodes"),
        (local_nodes("a", "b"), ["--limit", "localhost"], "no hosts to target"),
    ],
)
def test_an_inventory_that_tests_nothing(bench, inventory, limit, message):
    bench.inventory = inventory
    bench.fails("full", *limit)
    assert message in bench.output
    assert not (bench.folder / "results").exists()


def test_a_misspelt_variable_of_any_host_is_refused(bench):
    bench.inventory = local_nodes("a", "b")
    bench.inventory["nixl_nodes"]["hosts"]["b"] = {"nixlops_expected_gbs": 50}
    bench.fails()
    one_message(bench, "(did you mean nixlops_expected_gb_s?)")
    assert not (bench.folder / "results").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rack2.yml", "nixl_nodes:\n\thosts: {c: {}}\n", "line 2 is indented with a tab"),
        ("rack2.ini", "\ufeff[nixl_nodes]\nc\n", "byte order mark"),
        ("rack2.txt", "[nixl_nodes]\nc\n", "for its ending"),
    ],
)
def test_an_inventory_file_that_would_be_dropped_is_refused(bench, tmp_path, name, text, message):
    bench.inventory = tmp_path / "cluster"
    bench.inventory.mkdir()
    (bench.inventory / "rack1.json").write_text(json.dumps(local_nodes("a", "b")))
    (bench.inventory / name).write_text(text)
    bench.fails()
    one_message(bench, message)
    assert name in bench.output and not (bench.folder / "results").exists()


def test_an_argument_that_sets_nothing_is_refused(bench):
    bench.fails("full", "-e", "nixlops_expected_gb_s = 50")
    one_message(bench, "write -e nixlops_expected_gb_s=value")


def test_a_refusal_on_one_node_ends_the_playbook_for_all(standin):
    standin.inventory = local_nodes("a", "b")
    standin.fails(etcd_host="c")
    one_message(standin, "nixlops_etcd_host c is not a healthy node")


def test_skipping_a_phase_skips_neither_preflight_nor_the_verdict(standin):
    standin.inventory = local_nodes("a", "b")
    too_slow = {"expected_gb_s": 10**6, "options": {"max_block_size": "1MiB"}, "retests": 0}
    standin.fails("full", "--skip-tags=toolkit,image,render", **too_slow)
    assert standin.results["status"] == "fail"
