"""Runs beside each other, and what a later one inherits."""

import subprocess

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import user_files
from ansible_collections.nixlops.bench.plugins.module_utils.facts import claims
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import inheritance
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import runs
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support import plans
from support.plans import new_run
from support.runs import ROOT
from support.stored_runs import node, nodes, store

from nixlops import NixlopsError


def test_a_run_is_refused_only_while_the_first_is_going_on(tmp_path):
    first = new_run(tmp_path, "first", ["a", "b"])
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as playbook:
        controller = {"pid": playbook.pid, "identity": runs._identity(playbook.pid)}
        first.update_info(controller=controller | {"measures": True})
        runs.check_alone(tmp_path, "second", ["c", "d"])
        with pytest.raises(NixlopsError, match=r"run first is going on .* another nixlops_run_id"):
            runs.check_alone(tmp_path, "first", [])
        with pytest.raises(
            NixlopsError, match=rf"first is going on \(process {playbook.pid}\) on b"
        ):
            runs.check_alone(tmp_path, None, ["b", "c"])
    runs.check_alone(tmp_path, "first", ["a", "b"])


def test_a_claim_on_a_node_ends_with_its_holder():
    first = {"token": "aa", "scope": "folder1", "run_id": "night 1"}
    second = {**first, "token": "bb"}
    with claims.take(first, []):
        claims.take(first, []).close()
        claims.take(second, finished=["aa"]).close()
        claims.take({**second, "scope": "folder2"}, []).close()
        for scope in ("folder1", claims.EVERYTHING):
            with pytest.raises(NixlopsError, match="run night 1 has a worker here"):
                claims.check({**second, "scope": scope}, [first], [])
        assert first in claims.present()
    assert first not in claims.present()


def test_clean_up_finds_the_run_that_has_left_something(tmp_path):
    def run(name, **info):
        made = new_run(tmp_path, name, ["a"])
        made.update_info(created=name, **info)
        return made

    left, done = run("1", launched=True), run("2", launched=True)
    run("3")
    assert runs.to_clean_up(tmp_path).path == done.path
    left.update_state("a", {"workspace": "/tmp/nixlops-x"})
    assert runs.to_clean_up(tmp_path).path == left.path
    assert runs.last_launched(tmp_path).path == done.path


def test_a_released_run_hands_on_what_it_was_judged_by():
    folder = RunFolder(ROOT / "tests/fixtures/a76db35/rails")
    fallback = inheritance.of_run(folder, lambda _: False)["fallback"]
    given = {name.removeprefix("nixlops_"): value for name, value in fallback.items()}
    assert plans.fabric(**given) == folder.inspection("a")["fabric"]
    assert given["expected_gb_s"] == 0.025


def test_each_node_hands_on_its_own_rate(tmp_path):
    run = store(tmp_path / "r", nodes("ab", expected_gb_s=50) | {"c": node("c", expected_gb_s=25)})
    found = inheritance.of_run(RunFolder(run), lambda _: False)
    assert found["fallback"]["nixlops_expected_gb_s"] == 50
    assert found["by_node"] == {"c": {"nixlops_expected_gb_s": 25, "nixlops_rails": "none"}}


def test_what_may_be_secret_is_not_stored_and_must_be_given_again(tmp_path):
    extra = {"nixlops_env": {"DB_PASS": "x"}, "nixlops_gpus": "{{ n }}", "nixlops_rails": "all"}
    settings = plans.settings(env=extra["nixlops_env"])
    given, withheld = inheritance.to_store(extra, {"nixlops_gpus", *settings.tests.hiding})
    assert given == {"nixlops_rails": "all"}
    run = new_run(tmp_path, "first")
    run.update_info(given=given, withheld=withheld)
    assert inheritance.of_run(run, lambda _: True)["given"] == given
    with pytest.raises(NixlopsError, match="was given nixlops_env, which is not stored"):
        inheritance.of_run(run, lambda name: name == "nixlops_gpus")


@pytest.mark.parametrize(
    ("op_type", "size", "is_refused"),
    [("WRITE", 2 << 20, True), ("WRITE", None, False), ("READ", 9, True), ("READ", 2 << 20, False)],
)
def test_a_test_that_would_overwrite_a_file_is_refused(tmp_path, op_type, size, is_refused):
    file = tmp_path / "data"
    if size:
        file.write_bytes(bytes(size))
    found = {"a": plans.node("a", plans.CURRENT, files=user_files.sizes([str(file)], tmp_path))}
    suite = {"backend": "POSIX", "op_type": op_type, "filenames": str(file), "max_block_size": 4096}
    assert plans.plan_for(found, suite=[suite], overwrite_files=True)
    if is_refused:
        with pytest.raises(NixlopsError, match=r"would overwrite .*data on a"):
            plans.plan_for(found, suite=[suite])
    else:
        assert plans.plan_for(found, suite=[suite])
